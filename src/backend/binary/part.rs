//! The bytes of one function, or of a module's data, before they have places in their sections.

use object::elf::RelocationType;

use super::token::Place;
use crate::backend::assembly::Label;
use crate::backend::data::{Constant, Output, Value};
use crate::backend::sections::Section;
use crate::rtl::{Data, IndexMap, SymbolId};

#[derive(Default)]
pub(super) struct Part {
    pub(super) fragments: Vec<Fragment>,
    /// What each [`Place::Shared`] stands for, by its index.
    pub(super) shared: IndexMap<Shared, ()>,
}

/// Something that the module has once, however many functions name it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Shared {
    Library(Box<str>),
    Constant(Constant),
    /// A label of the target's trailer, by its index.
    Named(usize),
    /// The word through which exception tables find a symbol.
    Reference(SymbolId),
}

/// Bytes that stay together.
pub(super) struct Fragment {
    pub(super) section: Section,
    pub(super) align: u32,
    pub(super) bytes: Vec<u8>,
    /// Each run of zeros that is not among the bytes: how many of those come before it, and its length.
    pub(super) zeros: Vec<(usize, u64)>,
    /// With the zeros. Offsets count them too.
    pub(super) size: u64,
    /// What is defined here, and at which offset.
    pub(super) definitions: Vec<(Place, u64)>,
    pub(super) uses: Vec<Use>,
}

/// A field that depends on an address.
pub(super) struct Use {
    pub(super) offset: u64,
    pub(super) field: Field,
    pub(super) place: Place,
    pub(super) addend: i64,
}

#[derive(Clone, Copy)]
pub(super) enum Field {
    Instruction(RelocationType),
    /// The address in so many bytes, less that of a symbol if there is one.
    Data {
        size: u32,
        minus: Option<SymbolId>,
    },
    /// The distance from the field, in four bytes.
    Distance,
}

impl Part {
    pub(super) fn place_of(&mut self, shared: Shared) -> Place {
        Place::Shared(self.shared.insert_full(shared, ()).0 as u32)
    }

    pub(super) fn shared_at(&self, index: u32) -> &Shared {
        self.shared.get_index(index as usize).expect("the part gave out this index").0
    }

    /// The fragment that is being written.
    pub(super) fn last(&mut self) -> &mut Fragment {
        self.fragments.last_mut().expect("a section is entered before anything is written")
    }

    pub(super) fn define(&mut self, place: Place) {
        let fragment = self.last();
        fragment.definitions.push((place, fragment.size));
    }

    pub(super) fn append(&mut self, bytes: &[u8]) {
        let fragment = self.last();
        fragment.bytes.extend_from_slice(bytes);
        fragment.size = fragment.size.saturating_add(bytes.len() as u64);
    }
}

impl Output for Part {
    fn enter(&mut self, section: Section) {
        let (bytes, zeros, definitions, uses) = Default::default();
        self.fragments.push(Fragment { section, align: 1, bytes, zeros, size: 0, definitions, uses });
    }

    fn align(&mut self, bytes: u32) {
        if self.last().size > 0 || !self.last().definitions.is_empty() {
            let section = self.last().section.clone();
            self.enter(section);
        }
        self.last().align = self.last().align.max(bytes);
    }

    fn define_label(&mut self, label: Label) {
        self.define(Place::Label(label));
    }

    fn start_datum(&mut self, id: SymbolId, _: &Data, align: u32) {
        self.align(align);
        self.define(Place::Symbol(id));
    }

    /// These are found among the module's symbols once all else has its place.
    fn define_without_room(&mut self, _: SymbolId) {}

    fn values(&mut self, size: u32, values: &[Value]) {
        for &value in values {
            let (bits, address) = match value {
                Value::Int(value) => (value as u64, None),
                Value::Bits(bits) => (bits, None),
                Value::Label(label) => (0, Some((Place::Label(label), 0, None))),
                Value::Symbol(symbol) => (0, Some((Place::Symbol(symbol), 0, None))),
                Value::Sum { symbol, addend, minus } => (0, Some((Place::Symbol(symbol), addend, minus))),
            };
            if let Some((place, addend, minus)) = address {
                let fragment = self.last();
                fragment.uses.push(Use { offset: fragment.size, field: Field::Data { size, minus }, place, addend });
            }
            self.append(&bits.to_le_bytes()[..size as usize]);
        }
    }

    fn bytes(&mut self, bytes: &[u8], count: u64) {
        self.append(bytes);
        let (fragment, zeros) = (self.last(), count - bytes.len() as u64);
        if zeros > 0 {
            fragment.zeros.push((fragment.bytes.len(), zeros));
            fragment.size = fragment.size.saturating_add(zeros);
        }
    }

    fn c_string(&mut self, text: &'static str) {
        self.bytes(text.as_bytes(), text.len() as u64 + 1);
    }

    fn define_constant(&mut self, constant: Constant) {
        let place = self.place_of(Shared::Constant(constant));
        self.define(place);
        constant.words().iter().for_each(|&word| self.values(constant.bytes.min(8), &[Value::Bits(word)]));
    }

    fn define_reference(&mut self, symbol: SymbolId) {
        let place = self.place_of(Shared::Reference(symbol));
        self.define(place);
        self.values(8, &[Value::Symbol(symbol)]);
    }
}

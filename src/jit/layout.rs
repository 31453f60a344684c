//! Places an image's sections in one run of pages.
//!
//! ```text
//! | code, stubs, the table of addresses, the backend's own tables | constant data | variables |
//!   read and execute                                                read            read and write
//! ```
//!
//! So a small function takes one page, and one change of protection.

use std::ops::Range;

use super::{Error, sys};
use crate::backend::binary::image::{Image, Location};
use crate::rtl::{Globals, HashMap, SymbolKind};

pub(super) const WORD: usize = size_of::<u64>();

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Segment {
    Code,
    Constants,
    Variables,
}

/// Offsets count from the first page.
pub(super) struct Layout {
    /// Of each section.
    starts: Vec<usize>,
    /// Of the bytes that the linker asked for.
    pub(super) extra: usize,
    pub(super) code: Range<usize>,
    pub(super) constants: Range<usize>,
    pub(super) size: usize,
    /// What must divide the address of the first page.
    pub(super) align: usize,
}

impl Layout {
    /// Leaves `extra` bytes after the code.
    pub(super) fn new(image: &Image, globals: &Globals, extra: usize) -> Result<Layout, Error> {
        let segments = segments(image, globals)?;
        let mut order: Vec<usize> = (0..segments.len()).collect();
        // Sections of one name make one array.
        order.sort_by_key(|&index| {
            (!image.sections[index].section.kind.executable, &image.sections[index].section.name)
        });

        let page = sys::page_size();
        let mut layout =
            Layout { starts: vec![0; order.len()], extra: 0, code: 0..0, constants: 0..0, size: 0, align: page };
        let place = |layout: &mut Layout, segment| {
            for &index in order.iter().filter(|&&index| segments[index] == segment) {
                let contents = &image.sections[index];
                layout.starts[index] = layout.reserve(contents.size as usize, contents.align as usize)?;
            }
            Ok::<(), Error>(())
        };
        place(&mut layout, Segment::Code)?;
        layout.extra = layout.reserve(extra, WORD)?;
        layout.code = 0..layout.reserve(0, page)?;
        place(&mut layout, Segment::Constants)?;
        layout.constants = layout.code.end..layout.reserve(0, page)?;
        place(&mut layout, Segment::Variables)?;
        Ok(layout)
    }

    fn reserve(&mut self, size: usize, align: usize) -> Result<usize, Error> {
        let start = self.size.next_multiple_of(align.max(1));
        self.size = start.saturating_add(size);
        self.align = self.align.max(align);
        if self.size > isize::MAX as usize {
            return Err(Error::System { action: "map memory", cause: std::io::ErrorKind::OutOfMemory.into() });
        }
        Ok(start)
    }

    pub(super) fn offset(&self, location: Location) -> usize {
        self.starts[location.section].wrapping_add(location.offset as usize)
    }

    /// The offsets that a section takes.
    pub(super) fn section(&self, image: &Image, index: usize) -> Range<usize> {
        self.starts[index]..self.starts[index] + image.sections[index].size as usize
    }
}

/// The data in a section decide, and not its flags: ELF calls constants writable if its loader must relocate them.
fn segments(image: &Image, globals: &Globals) -> Result<Vec<Segment>, Error> {
    let mut segments = vec![Segment::Code; image.sections.len()];
    for id in globals.symbols() {
        let (SymbolKind::Data(data), Some(definition)) = (&globals[id].kind, image.definitions[id]) else { continue };
        let index = definition.at.section;
        if !image.sections[index].section.kind.executable {
            segments[index] = segments[index].max(if data.constant { Segment::Constants } else { Segment::Variables });
        } else if !data.constant {
            return Err(Error::symbol(globals[id].name(), "its section would be both writable and executable"));
        }
    }
    // Sections of one name make one array, so they stay together.
    let name = |index: usize| &image.sections[index].section.name;
    let mut by_name = HashMap::default();
    for (index, &segment) in segments.iter().enumerate() {
        let shared = by_name.entry(name(index)).or_insert(segment);
        *shared = segment.max(*shared);
    }
    // Only a name that is an identifier has symbols for its ends.
    let is_array = |index: usize| !name(index).starts_with('.') && !image.sections[index].section.kind.executable;
    Ok((0..segments.len()).map(|index| if is_array(index) { by_name[name(index)] } else { segments[index] }).collect())
}

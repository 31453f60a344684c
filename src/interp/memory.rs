//! Bounds-checked memory with poison per byte.
//!
//! Addresses are below 2^32, and each area has a quarter of them as its region, except that large
//! data take the start of the heap's. A region hands out whole pages and leaves one unused after each
//! object, so that a page table leads from an address to the one object that it can be in.

use std::collections::VecDeque;
use std::ops::Range;

use super::value::{Cell, MOST_CELLS, cell_count, lane_mode};
use super::{Cause, Stop, Value};
use crate::rtl::{HashMap, Mem, Mode};

/// Where an object lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Area {
    Data,
    Heap,
    Stack,
    /// Objects that the caller of the interpreter makes.
    Buffer,
}

/// Functions and labels have addresses from here on; they are not memory.
pub(crate) const CODE_START: u64 = 0x0800_0000;
const REGION_BITS: u32 = 30;
/// Regions start off the round numbers, so that an integer near a limit is not taken for an address.
const REGION_OFFSET: u64 = 0x123 << 16;
const NO_OBJECT: u32 = u32::MAX;
/// Freed addresses are used again only after this many, so that most stale pointers are caught.
const QUARANTINE: u64 = 1 << 26;

/// Addresses left free after large data, for the few that the C library makes once the heap is in use.
const DATA_HEADROOM: u64 = 1 << 20;
/// The most by which a heap object's addresses are rounded up, so that one can fill nearly all of the heap.
const COARSEST_HEAP_STEP: u64 = 1 << 20;

/// One datum, allocation, stack slot or buffer.
#[derive(Clone, Debug, Default)]
pub(crate) struct Allocation {
    pub(crate) base: u64,
    pub(crate) bytes: Vec<u8>,
    /// One flag per byte, or empty while there has been no poison.
    pub(crate) poison: Vec<bool>,
    pub(crate) constant: bool,
    live: bool,
}

impl Allocation {
    #[inline]
    fn has_poison(&self, range: Range<usize>) -> bool {
        !self.poison.is_empty() && self.poison[range].contains(&true)
    }

    #[inline]
    fn set_poison(&mut self, range: Range<usize>, poison: bool) {
        if poison {
            self.poison.resize(self.bytes.len(), false);
        }
        if !self.poison.is_empty() {
            self.poison[range].fill(poison);
        }
    }
}

#[derive(Clone, Debug)]
struct Region {
    start: u64,
    page_bits: u32,
    pages: Vec<u32>,
    objects: Vec<Allocation>,
}

impl Region {
    fn top(&self) -> u64 {
        self.start + ((self.pages.len() as u64) << self.page_bits)
    }

    #[inline]
    fn find(&self, address: u64) -> usize {
        let page = address.wrapping_sub(self.start) >> self.page_bits;
        usize::try_from(page).ok().and_then(|page| self.pages.get(page)).map_or(NO_OBJECT, |&index| index) as usize
    }
}

/// The memory of a run.
#[derive(Clone, Debug)]
pub struct Memory {
    regions: [Region; 4],
    /// Freed heap objects, by the bytes of address space that each has.
    freed: HashMap<u64, VecDeque<usize>>,
    used: u64,
    limit: u64,
    /// What fresh bytes hold.
    fill: u8,
}

/// The positions of an access in the object's bytes, if it is inside them.
#[inline]
fn span(object: &Allocation, address: u64, size: u64) -> Option<Range<usize>> {
    let start = address - object.base;
    let end = start.checked_add(size).filter(|&end| end <= object.bytes.len() as u64)?;
    Some(start as usize..end as usize)
}

impl Memory {
    /// The address of the first object that [`Memory::allocate`] makes.
    pub(crate) const FIRST_BUFFER: u64 = (3 << REGION_BITS) + REGION_OFFSET;

    pub(super) fn new(limit: u64, fill: u8) -> Memory {
        let region = |start: u64, page_bits| Region {
            start: start + REGION_OFFSET,
            page_bits,
            pages: Vec::new(),
            objects: Vec::new(),
        };
        let regions = [region(1 << 28, 12), region(1 << 30, 6), region(2 << 30, 8), region(3 << 30, 16)];
        Memory { regions, freed: HashMap::default(), used: 0, limit, fill }
    }

    #[inline]
    fn region_of(&self, address: u64) -> usize {
        if address < self.regions[Area::Heap as usize].start {
            Area::Data as usize
        } else {
            (address >> REGION_BITS & 3) as usize
        }
    }

    /// Moves the heap, if it is not yet in use, above data that end here.
    fn make_room_for_data(&mut self, end: u64) {
        let heap = &mut self.regions[Area::Heap as usize];
        let start = end + DATA_HEADROOM;
        if heap.objects.is_empty() && start < 2 << REGION_BITS {
            heap.start = heap.start.max(start);
        }
    }

    /// Makes an object that holds these bytes, such as an array to pass to a function, and returns
    /// its address.
    pub fn allocate(&mut self, bytes: &[u8]) -> Result<u64, Stop> {
        let address = self.add(Area::Buffer, bytes.len() as u64, 1)?;
        self.write(address, bytes)?;
        Ok(address)
    }

    /// Counts bytes that the run holds outside objects against the limit.
    pub(super) fn charge(&mut self, size: u64) -> Result<(), Stop> {
        self.used = self.used.checked_add(size).filter(|&used| used <= self.limit).ok_or(Stop::OutOfMemory)?;
        Ok(())
    }

    pub(super) fn refund(&mut self, size: u64) {
        self.used -= size;
    }

    /// Makes an object. Data are zero; all others hold the fill.
    pub(crate) fn add(&mut self, area: Area, size: u64, align: u32) -> Result<u64, Stop> {
        if size >> REGION_BITS != 0 {
            return Err(Stop::OutOfMemory);
        }
        let region = &self.regions[area as usize];
        let page = 1 << region.page_bits;
        let align = u64::from(align).max(1);
        let extent = if area == Area::Heap { heap_extent(size) } else { size };
        let reusable = area == Area::Heap && align <= page && region.top() - region.start > QUARANTINE;
        let reused = if reusable { self.freed.get_mut(&extent).and_then(VecDeque::pop_front) } else { None };
        let base = reused.map_or(region.top().next_multiple_of(align), |index| region.objects[index].base);
        let end = (base + extent.max(1)).next_multiple_of(page);
        if area == Area::Data {
            self.make_room_for_data(end);
        }
        if self.region_of(end + page) != area as usize || (end + page) >> 32 != 0 {
            return Err(Stop::OutOfMemory);
        }
        self.charge(size)?;
        let bytes = vec![if area == Area::Data { 0 } else { self.fill }; size as usize];
        let object = Allocation { base, bytes, live: true, ..Allocation::default() };
        let region = &mut self.regions[area as usize];
        if let Some(index) = reused {
            region.objects[index] = object;
        } else {
            let page_of = |address: u64| ((address - region.start) >> region.page_bits) as usize;
            region.pages.resize(page_of(base), NO_OBJECT);
            region.pages.resize(page_of(end), region.objects.len() as u32);
            region.pages.push(NO_OBJECT);
            region.objects.push(object);
        }
        Ok(base)
    }

    /// The size of the heap object that starts at this address.
    pub(super) fn heap_size(&self, address: u64) -> Result<u64, Cause> {
        let is_heap = self.region_of(address) == Area::Heap as usize;
        let object = self.object(address).filter(|object| is_heap && object.live && object.base == address);
        object.map(|object| object.bytes.len() as u64).ok_or(Cause::Other("freeing memory that is not allocated"))
    }

    pub(super) fn free(&mut self, address: u64) -> Result<(), Cause> {
        let size = self.heap_size(address)?;
        let heap = &mut self.regions[Area::Heap as usize];
        let index = heap.find(address);
        heap.objects[index] = Allocation { base: address, ..Allocation::default() };
        self.freed.entry(heap_extent(size)).or_default().push_back(index);
        self.used -= size;
        Ok(())
    }

    /// The height of the stack.
    #[inline]
    pub(super) fn stack_mark(&self) -> u64 {
        self.regions[Area::Stack as usize].top()
    }

    /// Ends every stack object above the mark.
    #[inline]
    pub(super) fn release_stack(&mut self, mark: u64) {
        let stack = &mut self.regions[Area::Stack as usize];
        while let Some(object) = stack.objects.pop_if(|object| object.base >= mark) {
            self.used -= object.bytes.len() as u64;
        }
        stack.pages.truncate(((mark - stack.start) >> stack.page_bits) as usize);
    }

    /// The objects of an area, by rising address.
    pub(crate) fn objects(&self, area: Area) -> &[Allocation] {
        &self.regions[area as usize].objects
    }

    /// The one object that this address can be in.
    #[inline]
    pub(crate) fn object(&self, address: u64) -> Option<&Allocation> {
        let region = &self.regions[self.region_of(address)];
        region.objects.get(region.find(address))
    }

    #[inline]
    pub(crate) fn object_mut(&mut self, address: u64) -> Option<&mut Allocation> {
        let region = &mut self.regions[self.region_of(address)];
        let index = region.find(address);
        region.objects.get_mut(index)
    }

    #[inline]
    fn readable(&self, address: u64, size: u64) -> Result<(&Allocation, Range<usize>), Cause> {
        let found = self.object(address).and_then(|object| Some((object, span(object, address, size)?)));
        found.ok_or(Cause::OutOfBounds { address, size })
    }

    #[inline]
    fn writable(&mut self, address: u64, size: u64) -> Result<(&mut Allocation, Range<usize>), Cause> {
        let outside = Cause::OutOfBounds { address, size };
        let object = self.object_mut(address).ok_or(outside)?;
        let range = span(object, address, size).ok_or(outside)?;
        if object.constant { Err(Cause::ConstantWritten(address)) } else { Ok((object, range)) }
    }

    #[inline]
    pub(super) fn load_cell(&self, address: u64, mode: Mode) -> Result<Cell, Cause> {
        let (object, range) = self.readable(address, mode.bytes().into())?;
        // One load of a whole word is much faster than a copy whose length varies.
        let bits = match object.bytes[range.start..].first_chunk() {
            Some(&word) => u64::from_le_bytes(word) & mode.mask(),
            None => object.bytes[range.clone()].iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)),
        };
        Ok(Cell { bits, poison: object.has_poison(range) })
    }

    /// A speculative load: poison beside an object, within a page that holds part of it.
    pub(super) fn load_ahead(&self, address: u64, mode: Mode) -> Result<Cell, Cause> {
        self.load_cell(address, mode).or_else(|outside| {
            let last = address.wrapping_add(u64::from(mode.bytes()) - 1);
            let page = last - last % Mem::PAGE;
            let mut nearby = (page..=last).rev().chain(last..=last | (Mem::PAGE - 1));
            let is_mapped = address >= page && nearby.any(|byte| self.readable(byte, 1).is_ok());
            if is_mapped { Ok(Cell::POISON) } else { Err(outside) }
        })
    }

    /// A speculative load of a scalar, which is never poison. Some of its bytes may be wanted and others not.
    pub(super) fn load_around(&self, address: u64, mode: Mode) -> Result<Cell, Cause> {
        const UNWANTED: u64 = 0xa5;
        self.load_ahead(address, mode)?;
        let byte = |place: u32| match self.load_cell(address.wrapping_add(place.into()), Mode::I8) {
            Ok(cell) if !cell.poison => cell.bits & 0xff,
            _ => UNWANTED,
        };
        Ok(Cell::of((0..mode.bytes()).rev().fold(0, |bits, place| bits << 8 | byte(place))))
    }

    #[inline]
    pub(super) fn store_cell(&mut self, address: u64, mode: Mode, cell: Cell) -> Result<(), Cause> {
        let (object, range) = self.writable(address, mode.bytes().into())?;
        match object.bytes[range.start..].first_chunk_mut() {
            Some(word) => *word = (u64::from_le_bytes(*word) & !mode.mask() | cell.bits & mode.mask()).to_le_bytes(),
            None => object.bytes[range.clone()].copy_from_slice(&cell.bits.to_le_bytes()[..range.len()]),
        }
        object.set_poison(range, cell.poison);
        Ok(())
    }

    /// The value of this mode at an address.
    pub fn load(&self, address: u64, mode: Mode) -> Result<Value, Cause> {
        let (mut cells, size) = ([Cell::POISON; MOST_CELLS], u64::from(lane_mode(mode).bytes()));
        for lane in 0..cell_count(mode) {
            cells[lane as usize] = self.load_cell(address.wrapping_add(u64::from(lane) * size), lane_mode(mode))?;
        }
        Ok(Value::from_cells(mode, |lane| cells[lane]))
    }

    /// Puts a value at an address.
    pub fn store(&mut self, address: u64, value: Value) -> Result<(), Cause> {
        let mode = value.mode();
        let size = u64::from(lane_mode(mode).bytes());
        (0..cell_count(mode)).try_for_each(|lane| {
            self.store_cell(address.wrapping_add(u64::from(lane) * size), lane_mode(mode), value.cell(lane, mode))
        })
    }

    /// The bytes at an address, none of which may be poison.
    pub fn read(&self, address: u64, size: u64) -> Result<&[u8], Cause> {
        if size == 0 {
            return Ok(&[]);
        }
        let (object, range) = self.readable(address, size)?;
        if object.has_poison(range.clone()) { Err(Cause::Poison("data")) } else { Ok(&object.bytes[range]) }
    }

    /// The bytes from an address up to the first `end`, but at most `limit` of them.
    pub(super) fn read_until(&self, address: u64, end: u8, limit: u64) -> Result<&[u8], Cause> {
        let rest = self.readable(address, 0).map_or(&[][..], |(object, range)| &object.bytes[range.start..]);
        let length = rest.iter().take(limit.try_into().unwrap_or(usize::MAX)).take_while(|&&byte| byte != end).count();
        Ok(&self.read(address, limit.min(length as u64 + 1))?[..length])
    }

    /// The C string at an address, without its terminator.
    pub fn read_string(&self, address: u64) -> Result<&[u8], Cause> {
        self.read_until(address, 0, u64::MAX)
    }

    /// Puts bytes at an address.
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Cause> {
        self.overwrite(address, bytes.len() as u64).map(|place| place.copy_from_slice(bytes))
    }

    /// The bytes at an address, freed of poison, for the caller to set.
    pub(super) fn overwrite(&mut self, address: u64, size: u64) -> Result<&mut [u8], Cause> {
        if size == 0 {
            return Ok(&mut []);
        }
        let (object, range) = self.writable(address, size)?;
        object.set_poison(range.clone(), false);
        Ok(&mut object.bytes[range])
    }

    /// Copies bytes with their poison. The two places may overlap.
    pub(super) fn copy(&mut self, to: u64, from: u64, size: u64) -> Result<(), Cause> {
        if size == 0 {
            return Ok(());
        }
        let (source, range) = self.readable(from, size)?;
        let bytes = source.bytes[range.clone()].to_vec();
        let poison = source.has_poison(range.clone()).then(|| source.poison[range].to_vec());
        self.write(to, &bytes)?;
        if let Some(poison) = poison {
            let (object, range) = self.writable(to, size)?;
            object.set_poison(range.clone(), true);
            object.poison[range].copy_from_slice(&poison);
        }
        Ok(())
    }
}

/// The address space that a heap object takes: one of few sizes, so that freed ones fit again.
fn heap_extent(size: u64) -> u64 {
    size.max(1).next_multiple_of((size.next_power_of_two() / 8).clamp(64, COARSEST_HEAP_STEP))
}

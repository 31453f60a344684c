//! The opaque instructions that read the machine's own state. Each gives one address or count.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Query {
    /// The frame pointer, which then heads the chain of frame records.
    FrameAddress,
    /// Where the function keeps its return address.
    ReturnAddressSlot,
    /// The return address in the frame record that its input leads to, without any signature.
    ReturnAddressOf,
    ThreadPointer,
    CycleCounter,
}

impl Query {
    const NAMES: [(Query, &str); 5] = [
        (Query::FrameAddress, "frame_address"),
        (Query::ReturnAddressSlot, "return_address_slot"),
        (Query::ReturnAddressOf, "return_address_of"),
        (Query::ThreadPointer, "thread_pointer"),
        (Query::CycleCounter, "cycle_counter"),
    ];

    pub(super) fn named(name: &str) -> Option<Query> {
        Query::NAMES.iter().find(|row| row.1 == name).map(|row| row.0)
    }

    pub(super) fn name(self) -> &'static str {
        Query::NAMES[self as usize].1
    }

    /// Whether its result points into the function's frame.
    pub(crate) fn exposes_frame(self) -> bool {
        matches!(self, Query::FrameAddress | Query::ReturnAddressSlot)
    }
}

impl super::Builtin {
    /// Whether its result depends on which call of which function it is in.
    pub(crate) fn knows_frame(self) -> bool {
        self == Self::ReturnAddress || matches!(self, Self::Query(query) if query.exposes_frame())
    }
}

//! The passes that fit code to the instructions and registers of the target.

pub(crate) mod coalesce;
pub(crate) mod contract;
pub(crate) mod select;

//! What every pass is written with: its context, settings and remarks.

pub(super) mod context;
pub(super) mod remark;
pub(super) mod setting;

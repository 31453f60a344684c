//! What every pass is written with: its context, cached analyses, settings and remarks.

mod cache;
pub(crate) mod claim;
pub(super) mod context;
pub(super) mod queries;
pub(super) mod remark;
pub(crate) mod rule;
pub(super) mod setting;

//! The encoder of this machine.

use super::encoder::{Encoder, Missing};

pub(super) fn encoder(_compressed: bool) -> &'static dyn Encoder {
    &Missing
}

//! The encoder of this machine.

use super::encoder::{Encoder, Missing};

pub(super) fn encoder() -> &'static dyn Encoder {
    &Missing
}

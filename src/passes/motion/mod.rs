//! The passes that move work to where it runs less often. Start at [`licm`].

pub(crate) mod delay;
pub(crate) mod licm;
pub(crate) mod promote;
pub(crate) mod reassociate;
pub(crate) mod sink;

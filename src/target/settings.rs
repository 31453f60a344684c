//! The tables of plain settings in a target file: limits for loop passes, and float rules.

use super::TargetError;
use super::table::Entry;

/// Defines a table of settings, with their defaults and the code that reads them.
macro_rules! settings {
    ($(#[$doc:meta])* $name:ident: $kind:ty, $read:ident { $($(#[$field_doc:meta])* $field:ident = $default:expr,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $kind,)*
        }

        impl Default for $name {
            fn default() -> Self {
                $name { $($field: $default,)* }
            }
        }

        impl $name {
            /// Takes in the keys of a table; those left out keep their values.
            pub(super) fn read(&mut self, table: &Entry<'_>) -> Result<(), TargetError> {
                for entry in table.table()? {
                    match entry.name {
                        $(stringify!($field) => self.$field = entry.$read()?,)*
                        _ => return Err(entry.unknown_key(&[$(stringify!($field)),*])),
                    }
                }
                Ok(())
            }
        }
    };
}

settings! {
    /// How far the loop passes may grow code. Sizes count instructions.
    Limits: u32, number {
        /// The largest result of unrolling a loop fully.
        full_unroll_size = 200,
        /// The largest body after partial unrolling.
        partial_unroll_size = 64,
        /// The most copies in a partly unrolled body.
        max_unroll_factor = 8,
        /// The most that peeling may copy.
        peel_size = 60,
        /// The largest loop that is unswitched.
        unswitch_size = 80,
        /// The largest exit test that inversion copies.
        invert_size = 20,
        /// The fewest cases for which a switch becomes a jump table.
        min_jump_table_cases = 4,
        /// In bytes: where one byte of so large and so aligned a block can be read, all can. 0 if none is.
        page_size = 0,
        /// In bytes: what the caches fetch at once. With 0, no access is taken to cost more for its stride.
        cache_line = 0,
        /// In KiB: the cache for data that is nearest the core. With 0, nothing is tiled to fit it.
        first_cache_kib = 0,
        /// In KiB: the cache after that.
        second_cache_kib = 0,
        /// In bytes: the widest scalar access that is about as fast when it is misaligned.
        misaligned_size = 0,
        /// The bytes that `memset` or `memcpy` handles while a scalar loop makes one trip. 0 keeps such loops.
        library_bytes = 0,
        /// The trips that such a loop makes in the time that the call takes to start and to end.
        library_trips = 0,
    }
}

settings! {
    /// Where the target's floats may depart from IEEE 754.
    FloatRules: bool, boolean {
        /// Passes may take it that no value is NaN.
        ignore_nan = false,
        /// Passes may take it that no value is infinite.
        ignore_infinity = false,
        /// The sign of a zero does not matter.
        ignore_signed_zero = false,
    }
}

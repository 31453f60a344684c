//! A garbage collector that moves every object at every safepoint, so that any stale pointer fails at once.

use super::memory::Area;
use super::{Cause, Host, Memory, Request, Stop, Value};
use crate::rtl::{HashMap, Mode};

/// A [`Host`] for testing code that is meant for a moving collector.
///
/// `call @loophoist.new(REFERENCES, BYTES)` gives an object of zeros: so many references, and then so many more
/// bytes. Each has the size of the call's result. At each safepoint that reaches the host, the objects that
/// the roots lead to get new addresses, and the old ones are freed. Any other unknown function does nothing,
/// if its call is a safepoint.
#[derive(Clone, Debug, Default)]
pub struct MovingCollector {
    /// By address: the mode of the references in each object, and how many there are.
    objects: HashMap<u64, (Mode, u64)>,
}

impl MovingCollector {
    /// The function that makes an object.
    pub const NEW: &'static str = "loophoist.new";

    /// Collects if the request allows it, and then makes an object if it asks for one. Returns whether it did that.
    pub fn serve(&mut self, request: &mut Request<'_>) -> Result<bool, Stop> {
        if let Some(roots) = request.roots.as_deref_mut() {
            self.collect(request.memory, roots)?;
        }
        if request.name != Self::NEW {
            return Ok(false);
        }
        let (&[references, bytes], [result]) = (request.inputs, &mut *request.outputs) else {
            return Err(Cause::Other("`loophoist.new` takes two counts and gives a reference").into());
        };
        let [references, bytes] = [references, bytes].map(|count| count.bits().unwrap_or(0));
        let size = references.saturating_mul(result.mode().bytes().into()).saturating_add(bytes);
        let address = request.memory.add(Area::Heap, size, 1)?;
        request.memory.overwrite(address, size)?.fill(0);
        self.objects.insert(address, (result.mode(), references));
        *result = Value::from_bits(result.mode(), address);
        Ok(true)
    }

    /// Cheney's algorithm, with a table for the forwarding addresses.
    fn collect(&mut self, memory: &mut Memory, roots: &mut [u64]) -> Result<(), Stop> {
        let old = std::mem::take(&mut self.objects);
        let (mut moved, mut unscanned) = (HashMap::default(), Vec::new());
        let mut forward = |memory: &mut Memory, unscanned: &mut Vec<u64>, from: u64| -> Result<u64, Stop> {
            let Some(&shape) = old.get(&from) else { return Ok(from) };
            if let Some(&to) = moved.get(&from) {
                return Ok(to);
            }
            let size = memory.heap_size(from)?;
            let to = memory.add(Area::Heap, size, 1)?;
            memory.copy(to, from, size)?;
            moved.insert(from, to);
            self.objects.insert(to, shape);
            unscanned.push(from);
            Ok(to)
        };
        for root in roots {
            *root = forward(memory, &mut unscanned, *root)?;
        }
        while let Some(from) = unscanned.pop() {
            let (to, (mode, references)) = (forward(memory, &mut unscanned, from)?, old[&from]);
            for field in (0..references).map(|index| to + index * u64::from(mode.bytes())) {
                if let Some(reference) = memory.load(field, mode)?.bits() {
                    let reference = forward(memory, &mut unscanned, reference)?;
                    memory.store(field, Value::from_bits(mode, reference))?;
                }
            }
        }
        let mut addresses: Vec<u64> = old.into_keys().collect();
        addresses.sort_unstable();
        Ok(addresses.into_iter().try_for_each(|address| memory.free(address))?)
    }
}

impl Host for MovingCollector {
    fn call(&mut self, request: &mut Request<'_>) -> Result<(), Stop> {
        if self.serve(request)? || request.is_safepoint {
            return Ok(());
        }
        Err(Stop::UnknownFunction(request.name.to_owned()))
    }
}

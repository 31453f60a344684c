//! Works out which jobs wait for which, from the files that they name.

use std::ffi::{OsStr, OsString};

use super::job::Job;
use crate::rtl::{HashMap, HashSet};

pub(super) struct Schedule {
    /// The jobs of each input, in order.
    pub chains: Vec<Vec<Job>>,
    /// It runs once all chains have succeeded.
    pub link: Option<Job>,
    /// Whether the chains may run at the same time.
    pub is_parallel: bool,
}

impl Schedule {
    pub fn new(mut jobs: Vec<Job>) -> Schedule {
        let link = jobs.pop_if(|job| !job.is_for_one_file());
        let mut chains: Vec<Vec<Job>> = Vec::new();
        let mut makers: HashMap<OsString, usize> = HashMap::default();
        let mut written: HashSet<OsString> = HashSet::default();
        let mut is_parallel = true;
        for job in jobs {
            let output = job.value("-o");
            // Two jobs must not write one file at once, and standard output keeps the order of the inputs.
            for file in output.into_iter().chain(job.value("-dependency-file")) {
                is_parallel &= written.insert(file.to_owned()) && file != OsStr::new("-");
            }
            let mut inputs = job.arguments.iter().filter(|&argument| Some(argument.as_os_str()) != output);
            let chain = inputs.find_map(|input| makers.get(input).copied()).unwrap_or(chains.len());
            if chain == chains.len() {
                chains.push(Vec::new());
            }
            makers.extend(output.map(|file| (file.to_owned(), chain)));
            chains[chain].push(job);
        }
        Schedule { chains, link, is_parallel }
    }
}

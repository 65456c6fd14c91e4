//! Reads the hosts and counts of the Slurm allocation that the launcher runs in.

use crate::hosts::{self, Entry};
use crate::text::{Variables, count};
use crate::{Error, Result, refuse};

/// Whether there is an allocation.
pub fn is_allocated(variable: Variables) -> bool {
    variable("SLURM_JOB_ID").or_else(|| variable("SLURM_JOBID")).is_some()
}

/// The allocation's nodes, each with its number of tasks.
pub fn allocation(variable: Variables) -> Result<Option<Vec<Entry>>> {
    let nodes = variable("SLURM_JOB_NODELIST").or_else(|| variable("SLURM_NODELIST"));
    let Some(nodes) = nodes.filter(|_| is_allocated(variable)) else { return Ok(None) };
    let mut entries = hosts::list(&nodes).map_err(|error| Error::Usage(format!("SLURM_JOB_NODELIST: {error}")))?;
    let own_name = variable("SLURMD_NODENAME");
    // Inside a step, the first of these covers only the step's nodes.
    for name in ["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"] {
        let counts = variable(name).map(|text| counts(name, &text)).transpose()?.unwrap_or_default();
        if counts.len() == entries.len() {
            for (entry, count) in entries.iter_mut().zip(counts) {
                // A process that Slurm did not start lies outside the job's limits, even on one of its nodes.
                (entry.slots, entry.host.is_here) = (Some(count), own_name.as_ref() == Some(&entry.host.name));
            }
            return Ok(Some(entries));
        }
    }
    refuse!("SLURM_TASKS_PER_NODE does not give a count for each node of {nodes:?}; name the hosts with -hosts")
}

/// Spells out a list such as `2(x3),1`.
fn counts(name: &str, text: &str) -> Result<Vec<u32>> {
    let mut counts = Vec::new();
    for item in text.split(',') {
        let (each, times) = item.strip_suffix(')').and_then(|item| item.split_once("(x")).unwrap_or((item, "1"));
        counts.extend(std::iter::repeat_n(hosts::slots(name, each)?, count(name, times)? as usize));
        hosts::check_length(counts.len())?;
    }
    Ok(counts)
}

#[cfg(test)]
mod tests {
    use striate_boot::wire::Message;

    use super::*;
    use crate::hosts::tests::shown;

    fn read(environment: &str) -> Result<Option<Vec<Entry>>> {
        allocation(&|name| Message(environment).field(name).map(String::from))
    }

    #[test]
    fn each_node_gets_its_count() {
        let job = "SLURM_JOB_ID=1 SLURM_JOB_NODELIST=n[09-10,12],gpu SLURM_JOB_CPUS_PER_NODE=8(x4) SLURMD_NODENAME=n10";
        let entries = read(&format!("{job} SLURM_TASKS_PER_NODE=2(x3),1")).unwrap().unwrap();
        assert_eq!(shown(&entries), "n09:2 n10:2 n12:2 gpu:1");
        assert_eq!(entries.iter().map(|entry| entry.host.is_here).collect::<Vec<_>>(), [false, true, false, false]);
        assert_eq!(shown(&read(&format!("{job} SLURM_TASKS_PER_NODE=1")).unwrap().unwrap()), "n09:8 n10:8 n12:8 gpu:8");
        assert!(read(&format!("{job} SLURM_TASKS_PER_NODE=2(x")).unwrap_err().to_string().contains("\"2(x\""));
        assert_eq!(read("SLURM_JOB_NODELIST=a").unwrap(), None);
    }
}

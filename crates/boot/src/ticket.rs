//! What `striate run` tells a rank beyond PMI's own variables, so that the rank need not ask.

use crate::spawn::Parent;
use crate::wire::Message;

/// The contents of the variable [`Ticket::VARIABLE`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket {
    /// The job's name. The launcher also listens at this abstract address, for ranks whose wrapper closed `PMI_FD`.
    pub job: String,
    /// Which of the command line's programs this rank runs.
    pub appnum: u32,
    /// How many processes could usefully run.
    pub universe_size: u32,
    /// The inode of the socket in `PMI_FD`, which tells it from another launcher's.
    pub socket_inode: u64,
    /// The launcher's process id.
    pub launcher: u32,
    /// The descriptor of the [lifeline](crate::lifeline) in the launcher.
    pub lifeline: i32,
    /// The lifeline's inode.
    pub lifeline_inode: u64,
    /// Who spawned the job, if anybody did.
    pub parent: Option<Parent>,
}

impl Ticket {
    /// The environment variable that carries a ticket.
    pub const VARIABLE: &str = "STRIATE_TICKET";
    /// The name of the word that follows the ticket in a job on several hosts, and holds its [mapping](crate::mapping).
    pub const HOSTS: &str = "hosts";
    /// The name of the word that then replaces [`Ticket::job`] as the address of this host's launcher.
    pub const ADDRESS: &str = "address";

    /// Reads a ticket. One of another version gives `None`, and its holder then speaks plain PMI.
    pub fn parse(text: &str) -> Option<Ticket> {
        let words = Message(text);
        words.field("version").filter(|&version| version == "1")?;
        Some(Ticket {
            job: words.field("job")?.into(),
            appnum: words.number("appnum")?,
            universe_size: words.number("universe")?,
            socket_inode: words.number("socket")?,
            launcher: words.number("launcher")?,
            lifeline: words.number("lifeline")?,
            lifeline_inode: words.number("pipe")?,
            parent: words.number("port").zip(words.number("family")).map(|(port, family)| Parent { port, family }),
        })
    }
}

impl std::fmt::Display for Ticket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Ticket { job, appnum, universe_size, socket_inode, launcher, lifeline, lifeline_inode, parent } = self;
        write!(
            f,
            "version=1 job={job} appnum={appnum} universe={universe_size} socket={socket_inode} \
             launcher={launcher} lifeline={lifeline} pipe={lifeline_inode}"
        )?;
        parent.map_or(Ok(()), |Parent { port, family }| write!(f, " port={port} family={family}"))
    }
}

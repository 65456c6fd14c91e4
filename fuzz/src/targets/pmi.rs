//! What ranks and their launcher say to each other: PMI's lines, a ticket, and the map of ranks to hosts.

use striate_boot::wire::{Lines, Message, escape, unescape};
use striate_boot::{Ticket, mapping};
use striate_launch::server::Server;

pub fn seeds() -> Vec<Vec<u8>> {
    super::texts(&[
        "cmd=init pmi_version=1 pmi_subversion=1 striate=1\ncmd=init pmi_version=1\ncmd=put key=k value=a%20b\n\
         cmd=get_maxes\ncmd=barrier_in\ncmd=barrier_in\ncmd=get key=k\ncmd=finalize\n",
        "cmd=get_appnum\ncmd=get_my_kvsname\ncmd=get_universe_size\ncmd=abort exitcode=3 message=no%0a\n",
        "version=1 job=j appnum=0 universe=4 socket=5 launcher=6 lifeline=7 pipe=8 port=9 family=10\n",
        "(vector,(0,2,2),(2,1,1))\n",
    ])
}

fn lines_of<'a>(parts: impl Iterator<Item = &'a [u8]>) -> Vec<String> {
    let (mut lines, mut whole) = (Lines::default(), Vec::new());
    for part in parts {
        lines.push(part);
        whole.extend(std::iter::from_fn(|| lines.pop()));
    }
    whole
}

pub fn check(input: &[u8]) -> bool {
    let lines = lines_of([input].into_iter());
    assert_eq!(lines.len(), input.iter().filter(|&&byte| byte == b'\n').count());
    assert_eq!(lines, lines_of(input.chunks(1 + input.len() % 13)));
    let text = String::from_utf8_lossy(input);
    assert_eq!(Message(&format!("value={} rc=0", escape(&text))).field("value").map(unescape).unwrap(), text);
    let mut server = Server::new("job", 2, &[(0, 0), (1, 1)], "(vector,(0,1,2))");
    let mut accepted = false;
    for (line, rank) in lines.iter().zip([0, 1].into_iter().cycle()) {
        accepted |= is_ticket(line) | is_mapping(line) | is_served(&mut server, rank, line);
    }
    accepted
}

fn is_ticket(line: &str) -> bool {
    let Some(ticket) = Ticket::parse(line) else { return false };
    assert_eq!(Ticket::parse(&ticket.to_string()), Some(ticket));
    true
}

fn is_mapping(line: &str) -> bool {
    let size = 1 + line.len() as u32 % 50;
    let Some(hosts) = mapping::parse(line, size) else { return false };
    assert_eq!(hosts.len(), size as usize);
    assert_eq!(mapping::parse(&mapping::format(&hosts), size), Some(hosts));
    true
}

/// A request gets at most one line in reply, only its sender gets it, and what was put can be got.
fn is_served(server: &mut Server, rank: u32, line: &str) -> bool {
    let mut ask = |line: &str| {
        let mut replies = String::new();
        let outcome = server.handle(rank, line, &mut |to, reply| {
            assert_eq!(to, rank);
            replies += reply;
        });
        assert!(replies.is_empty() || replies.starts_with("cmd=") && replies.find('\n') == Some(replies.len() - 1));
        outcome.ok().map(|()| replies)
    };
    let (served, request) = (ask(line).is_some(), Message(line));
    if served && request.command() == "put" {
        let reply = ask(&format!("cmd=get key={}", request.field("key").unwrap())).unwrap();
        assert_eq!(Message(&reply).field("value"), request.field("value"));
    }
    if server.is_fenced() {
        let (puts, mut released) = (server.take_puts(), Vec::new());
        server.release(puts, &mut |to, reply| released.push((to, reply.ends_with("cmd=barrier_out rc=0\n"))));
        assert_eq!(released, [(0, true), (1, true)]);
    }
    served
}

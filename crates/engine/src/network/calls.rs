//! Questions and answers between any two processes on the network, which need no job in common.
//!
//! A letter has a topic. A few topics are services, which are answered even while the program computes. Any other is
//! a random number that names one conversation, and its letters wait until they are taken.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use striate_fabric::{Channel, Delivery, LONGEST_BULK, Net, Station};

use super::with_head;
use crate::mutex::hold;
use crate::{Error, ErrorKind, Result, dynamic, wait, watch};

/// What a process does for others when they ask.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Service {
    /// Joins the queue at a port, and answers at once only if there is no such port.
    Dial(u64),
    /// Looks up a published name on its host.
    Lookup,
    /// Tells what the ranks on its host wait for.
    Board,
}

#[derive(Serialize, Deserialize)]
struct Head {
    conversation: u64,
    service: Option<Service>,
    /// The letter goes on in the next frame.
    more: bool,
}

/// One end of a conversation. Dropping it drops the letters that were not taken.
pub(crate) struct Conversation {
    net: &'static Net,
    with: Station,
    number: u64,
}

#[derive(Default)]
struct Tray {
    letters: VecDeque<Vec<u8>>,
    arriving: Vec<u8>,
}

static TRAYS: Mutex<BTreeMap<u64, Tray>> = Mutex::new(BTreeMap::new());

impl Conversation {
    fn new(net: &'static Net, with: Station, number: u64) -> Self {
        hold(&TRAYS).entry(number).or_default();
        Self { net, with, number }
    }

    /// Asks another process for a service, with a short question.
    pub fn begin(net: &'static Net, with: Station, service: Service, question: &[u8]) -> Result<Self> {
        let conversation = Self::new(net, with, striate_shm::random()?);
        let head = Head { conversation: conversation.number, service: Some(service), more: false };
        with_head(&head, |head| net.send(with, Channel::Calls, head, &question[..question.len().min(LONGEST_BULK)]));
        Ok(conversation)
    }

    pub fn say(&self, letter: &[u8]) {
        let pieces = letter.len().div_ceil(LONGEST_BULK).max(1);
        for (piece, number) in letter.chunks(LONGEST_BULK).chain([&[][..]]).zip(1..=pieces) {
            let head = Head { conversation: self.number, service: None, more: number < pieces };
            with_head(&head, |head| self.net.send(self.with, Channel::Calls, head, piece));
        }
    }

    /// The next letter, if it has come.
    pub fn letter(&self) -> Option<Vec<u8>> {
        hold(&TRAYS).get_mut(&self.number)?.letters.pop_front()
    }

    /// Waits for the next letter, until `hope` fails.
    pub fn hear(&self, hope: &dyn Fn() -> Result) -> Result<Vec<u8>> {
        let has_died = || Error::new(ErrorKind::Failed, "the process at the other end has died");
        let hope = &|| if self.net.has_forgotten(self.with) { Err(has_died()) } else { hope() };
        wait::outside(None, hope, || self.letter())
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        hold(&TRAYS).remove(&self.number);
    }
}

/// Sorts the letters that have come, and carries out the services. None of those takes the engine's lock.
pub(crate) fn answer(net: &'static Net) {
    static READER: Mutex<()> = Mutex::new(());
    let Ok(_alone) = READER.try_lock() else { return };
    let take = |delivery: Delivery| {
        let Delivery::Frame { from, head, bulk } = delivery else { return };
        let Ok(Head { conversation, service, more }) = postcard::from_bytes(head) else { return };
        let caller = || Conversation::new(net, from.station, conversation);
        match service {
            Some(Service::Dial(port)) => dynamic::enqueue_caller(port, caller()),
            Some(Service::Lookup) => caller().say(&dynamic::lookup_here(bulk).unwrap_or_default()),
            Some(Service::Board) => caller().say(&watch::hang::board_letter()),
            None => {
                if let Some(tray) = hold(&TRAYS).get_mut(&conversation) {
                    tray.arriving.extend_from_slice(bulk);
                    tray.letters.extend((!more).then(|| std::mem::take(&mut tray.arriving)));
                }
            }
        }
    };
    while net.receive(Channel::Calls, take).is_some() {}
}

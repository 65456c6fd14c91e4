//! Reads a rank's trace, a record at a time.

use std::ffi::OsString;
use std::io::{self, BufRead};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use crate::format::{self, LONGEST_TEXT, MAGIC, TRANSFERS, VERSION, tag};
use crate::{Identity, Stamp, Stop, Transfer};

/// What a file says first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    /// Whose it is.
    pub who: Identity,
    /// The process that wrote it.
    pub process: u32,
    /// When it began, on the monotonic clock that its records use.
    pub began: u64,
    /// The same moment in nanoseconds since 1970.
    pub wall: u64,
}

/// A [`Place`](crate::Place) that was read back.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs, reason = "the fields are those of `Place`")]
pub enum Origin {
    Code { module: PathBuf, stamp: Stamp, offset: u64 },
    Source { file: String, line: u32 },
    Unknown,
}

/// One call of a method of the [`Recorder`](crate::Recorder).
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are the arguments of the recorder's methods")]
pub enum Record {
    Site { id: u32, call: String, origin: Origin },
    Enter { thread: u32, site: u32, at: u64 },
    Leave { thread: u32, at: u64, waited: u64, instructions: Option<u64> },
    Transfer { thread: u32, kind: Transfer, peer: Option<u32>, bytes: u64 },
    Collective { thread: u32, context: u64, sequence: u64, algorithm: std::rc::Rc<str>, bytes: u64 },
    Traffic { peer: u32, messages: u64, bytes: u64 },
}

/// Why a file has no more records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The rank closed it at this time.
    Closed(u64),
    /// Recording stopped at this time.
    Stopped(u64, Stop),
    /// The rank died or is still running, or the file was cut.
    Unfinished,
    /// The record at this byte cannot be read.
    Damaged(u64),
}

/// Reads the records of one file in fixed memory.
pub struct Reader<R> {
    input: Input<R>,
    header: Header,
    time: u64,
    algorithms: Vec<std::rc::Rc<str>>,
}

impl<R: BufRead> Reader<R> {
    /// Reads the header.
    ///
    /// # Errors
    /// A phrase for the user, if this is no trace or one in a later format.
    pub fn new(bytes: R) -> Result<Self, String> {
        let mut input = Input { bytes, position: 0 };
        let unreadable = |fault| match fault {
            Fault::Cut => "it ends within its header".to_owned(),
            Fault::Damaged => "its header is damaged".to_owned(),
        };
        for &expected in MAGIC.iter().chain(&[tag::HEADER]) {
            if input.byte().map_err(unreadable)? != expected {
                return Err("it is not a trace".into());
            }
        }
        match input.number().map_err(unreadable)? {
            VERSION => {}
            other => return Err(format!("it has format {other}, and this Striate reads up to format {VERSION}")),
        }
        let header = input.header().map_err(unreadable)?;
        Ok(Self { input, time: header.began, header, algorithms: Vec::new() })
    }

    /// What the file said first.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The next record, or else why there is none. Do not call it again after that.
    pub fn read(&mut self) -> Result<Record, Ending> {
        let position = self.input.position;
        self.record().unwrap_or_else(|fault| match fault {
            Fault::Cut => Err(Ending::Unfinished),
            Fault::Damaged => Err(Ending::Damaged(position)),
        })
    }

    fn record(&mut self) -> Result<Result<Record, Ending>, Fault> {
        let input = &mut self.input;
        let mut tag = input.byte()?;
        while tag == tag::ALGORITHM {
            self.algorithms.push(input.text()?.into());
            tag = input.byte()?;
        }
        let mut time = |input: &mut Input<R>| {
            self.time = format::after(self.time, input.number()?);
            Ok(self.time)
        };
        Ok(Ok(match tag {
            0 => return Ok(Err(Ending::Unfinished)),
            tag::END => return Ok(Err(Ending::Closed(input.number()?))),
            tag::STOP => {
                let (at, stop) = (input.number()?, Stop::from_numbers([input.number()?, input.number()?]));
                return Ok(Err(Ending::Stopped(at, stop.ok_or(Fault::Damaged)?)));
            }
            tag::SITE_IN_CODE => {
                let (id, offset) = (input.small()?, input.number()?);
                let stamp = Stamp { len: input.number()?, modified: input.number()? };
                let (call, module) = (input.text()?, OsString::from_vec(input.raw_text()?).into());
                Record::Site { id, call, origin: Origin::Code { module, stamp, offset } }
            }
            tag::SITE_IN_SOURCE => {
                let (id, line, call) = (input.small()?, input.small()?, input.text()?);
                Record::Site { id, call, origin: Origin::Source { file: input.text()?, line } }
            }
            tag::SITE => Record::Site { id: input.small()?, call: input.text()?, origin: Origin::Unknown },
            tag::ENTER => Record::Enter { thread: input.small()?, site: input.small()?, at: time(input)? },
            tag::LEAVE => Record::Leave {
                thread: input.small()?,
                at: time(input)?,
                waited: input.number()?,
                instructions: input.number()?.checked_sub(1),
            },
            tag::COLLECTIVE => Record::Collective {
                thread: input.small()?,
                context: input.number()?,
                sequence: input.number()?,
                algorithm: self.algorithms.get(input.small()? as usize).ok_or(Fault::Damaged)?.clone(),
                bytes: input.number()?,
            },
            tag::TRAFFIC => Record::Traffic { peer: input.small()?, messages: input.number()?, bytes: input.number()? },
            _ => Record::Transfer {
                kind: *TRANSFERS.get(usize::from(tag.wrapping_sub(tag::TRANSFER))).ok_or(Fault::Damaged)?,
                thread: input.small()?,
                peer: input.number()?.checked_sub(1).map(u32::try_from).transpose().map_err(|_| Fault::Damaged)?,
                bytes: input.number()?,
            },
        }))
    }
}

enum Fault {
    Cut,
    Damaged,
}

struct Input<R> {
    bytes: R,
    position: u64,
}

impl<R: BufRead> Input<R> {
    #[inline]
    fn byte(&mut self) -> Result<u8, Fault> {
        let mut byte = [0];
        self.fill(&mut byte).map(|()| byte[0])
    }

    #[inline]
    fn fill(&mut self, into: &mut [u8]) -> Result<(), Fault> {
        self.position += into.len() as u64;
        let fault =
            |error: io::Error| if error.kind() == io::ErrorKind::UnexpectedEof { Fault::Cut } else { Fault::Damaged };
        self.bytes.read_exact(into).map_err(fault)
    }

    #[inline]
    fn number(&mut self) -> Result<u64, Fault> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(Fault::Damaged)
    }

    fn small(&mut self) -> Result<u32, Fault> {
        self.number()?.try_into().map_err(|_| Fault::Damaged)
    }

    fn raw_text(&mut self) -> Result<Vec<u8>, Fault> {
        let len = Some(self.small()? as usize).filter(|&len| len <= LONGEST_TEXT).ok_or(Fault::Damaged)?;
        let mut text = vec![0; len];
        self.fill(&mut text).map(|()| text)
    }

    fn text(&mut self) -> Result<String, Fault> {
        Ok(String::from_utf8_lossy(&self.raw_text()?).into_owned())
    }

    fn header(&mut self) -> Result<Header, Fault> {
        let (job, rank, size, process) = (self.number()?, self.small()?, self.small()?, self.small()?);
        let (began, wall, host) = (self.number()?, self.number()?, self.text()?);
        (rank < size)
            .then_some(Header { who: Identity { job, rank, size, host }, process, began, wall })
            .ok_or(Fault::Damaged)
    }
}

//! The host's requests and the kernel's replies. Any request may arrive twice, and then does no more than once.

use super::fields::Fields;
use super::{Frame, Kind, Numbers, Summary, VERSION};
use crate::control::{Identity, Message};
use crate::dump::BuildId;
use crate::{Clock, Options, TraceMode, Trigger};

/// Ties a reply to its request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id {
    /// A random number for each run of the host's `kgmon`.
    pub host: u32,
    /// Counts that run's requests. A request that is sent again keeps its number.
    pub serial: u32,
}

/// A request of the host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// Which it is.
    pub id: Id,
    /// What it asks.
    pub ask: Ask,
}

/// What the host asks. All but `Status` and `Hold` need the profiler to be held for this host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ask {
    /// Answered by [`Reply::Status`].
    Status,
    /// Pauses the profiler and keeps it for this host. The status in the reply has the recording that will resume.
    Hold {
        /// Refuse, and change nothing, unless these options could be started.
        check: Option<Options>,
        /// Check them as they would stand after a reset.
        reset: bool,
        /// Do not resume.
        halt: bool,
    },
    /// Answered by [`Reply::Summary`].
    Measure,
    /// Sends pieces of the dump. The numbers are pairs: how many to pass over, then how many to send.
    Fetch(Numbers),
    /// Clears the data.
    Reset,
    /// Sets the filter for adjoining ranges of addresses, which are hooked and skipped in turn.
    Filter {
        /// Where the first range starts.
        start: u64,
        /// Whether the first range is hooked.
        hooked: bool,
        /// The length of each range.
        lengths: Numbers,
    },
    /// Ends the hold, and starts with these options or else resumes.
    Release(Option<Options>),
    /// A request that this release does not know, in this version of the dialogue.
    Unknown(u64),
}

impl Request {
    /// The frame for this request.
    pub fn frame(&self) -> Frame {
        let mut frame = Frame::EMPTY;
        frame.begin(Kind::Request);
        let version = if let Ask::Unknown(version) = self.ask { version } else { VERSION };
        frame.put(&[self.id.host.into(), self.id.serial.into(), version]);
        match &self.ask {
            Ask::Status => frame.put(&[0]),
            Ask::Hold { check, reset, halt } => {
                frame.put(&[1, (*reset).into(), (*halt).into()]);
                put_options(&mut frame, check);
            }
            Ask::Measure => frame.put(&[2]),
            Ask::Fetch(runs) => {
                frame.put(&[FETCH.into()]);
                frame.push(runs.bytes());
            }
            Ask::Reset => frame.put(&[4]),
            Ask::Filter { start, hooked, lengths } => {
                frame.put(&[5, *start, (*hooked).into()]);
                frame.push(lengths.bytes());
            }
            Ask::Release(start) => {
                frame.put(&[6]);
                put_options(&mut frame, start);
            }
            Ask::Unknown(_) => {}
        }
        frame
    }

    /// Makes `frame` the first sound request in `line`, and says which that is.
    #[inline(always)]
    pub fn find(mut line: &[u8], frame: &mut Frame) -> Option<Id> {
        loop {
            line = frame.find(line)?;
            if let Some((id, ..)) = head(frame) {
                return Some(id);
            }
        }
    }
}

/// A request's id, its version, and its other fields.
#[inline(always)]
fn head(frame: &Frame) -> Option<(Id, u64, Fields<'_>)> {
    let mut fields = Fields(frame.payload(Kind::Request)?);
    Some((id(&mut fields)?, fields.next()?, fields))
}

impl Ask {
    /// What a request that [`Request::find`] found asks.
    pub fn from_frame(frame: &Frame) -> Self {
        match head(frame) {
            Some((_, VERSION, fields)) => ask(fields).unwrap_or(Self::Unknown(VERSION)),
            other => Self::Unknown(other.map_or(0, |(_, version, _)| version)),
        }
    }

    /// Reads a pair of numbers of a `Fetch` where it lies. `read` counts the bytes of the pairs so far.
    #[inline(never)]
    pub fn next_run(frame: &Frame, read: &mut usize) -> Option<[u64; 2]> {
        let (_, VERSION, Fields([FETCH, runs @ ..])) = head(frame)? else { return None };
        let mut rest = Fields(runs.get(*read..)?);
        let pair = [rest.next()?, rest.next()?];
        *read = runs.len() - rest.0.len();
        Some(pair)
    }
}

const FETCH: u8 = 3;

fn ask(mut fields: Fields<'_>) -> Option<Ask> {
    Some(match fields.next::<u8>()? {
        0 => Ask::Status,
        1 => Ask::Hold { reset: fields.flag()?, halt: fields.flag()?, check: options(&mut fields)? },
        2 => Ask::Measure,
        FETCH => Ask::Fetch(Numbers::from_bytes(fields.0)?),
        4 => Ask::Reset,
        5 => Ask::Filter { start: fields.next()?, hooked: fields.flag()?, lengths: Numbers::from_bytes(fields.0)? },
        6 => Ask::Release(options(&mut fields)?),
        _ => return None,
    })
}

/// The kernel's answer. `Reason` is what gives the text of a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply<Reason> {
    /// The request was not carried out, for this reason.
    Refused(Reason),
    /// The request was carried out.
    Done,
    /// Which kernel this is, and how it records.
    Status(Identity, Option<Options>),
    /// The length and checksum of the dump.
    Summary(Summary),
    /// The true answer is on its way.
    Working,
    /// Somebody else has the profiler.
    Busy,
    /// The profiler is not held for this host, or no longer.
    NotHeld,
}

impl Reply<Message> {
    /// Makes `frame` the answer to request `id`.
    #[inline(never)]
    pub fn fill<'a>(&self, id: Id, frame: &'a mut Frame) -> &'a mut Frame {
        frame.begin(Kind::Reply);
        frame.put(&[id.host.into(), id.serial.into()]);
        match self {
            Self::Refused(reason) => {
                frame.put(&[0]);
                reason.spell(&mut |byte| frame.push(&[byte]));
            }
            Self::Done => frame.put(&[1]),
            Self::Status(Identity { build, anchor }, running) => {
                frame.put(&[2, *anchor]);
                put_options(frame, running);
                match *build {
                    BuildId::Gnu { bytes, len } => {
                        frame.put(&[0]);
                        frame.push(&bytes[..bytes.len().min(len.into())]);
                    }
                    BuildId::Text { start, len, crc } => frame.put(&[1, start, len.into(), crc.into()]),
                }
            }
            Self::Summary(summary) => frame.put(&[3, summary.len, summary.sum]),
            Self::Working => frame.put(&[4]),
            Self::Busy => frame.put(&[5]),
            Self::NotHeld => frame.put(&[6]),
        }
        frame
    }
}

impl<Reason> Reply<Reason> {
    /// The reply in `frame`, if it holds one, and the request that it answers.
    pub fn from_frame(frame: &Frame, reason: impl FnOnce(&[u8]) -> Reason) -> Option<(Id, Self)> {
        let mut fields = Fields(frame.payload(Kind::Reply)?);
        let id = id(&mut fields)?;
        let reply = match fields.next::<u8>()? {
            0 => Self::Refused(reason(fields.0)),
            1 => Self::Done,
            2 => {
                let (anchor, running) = (fields.next()?, options(&mut fields)?);
                let build = match fields.flag()? {
                    false => BuildId::gnu(fields.0),
                    true => BuildId::Text { start: fields.next()?, len: fields.next()?, crc: fields.next()? },
                };
                Self::Status(Identity { build, anchor }, running)
            }
            3 => Self::Summary(Summary { len: fields.next()?, sum: fields.next()? }),
            4 => Self::Working,
            5 => Self::Busy,
            6 => Self::NotHeld,
            _ => return None,
        };
        Some((id, reply))
    }
}

#[inline(always)]
fn id(fields: &mut Fields<'_>) -> Option<Id> {
    Some(Id { host: fields.next()?, serial: fields.next()? })
}

// Options are a set of these bits, then the rate and the trigger if they are there.
const PRESENT: u64 = 1;
const SAMPLING: u64 = 2;
const I8254: u64 = 4;
const TRACE: u64 = 8;
const STOP_WHEN_FULL: u64 = 16;
const TRIGGER: u64 = 32;
const PRECISE: u64 = 64;
const SPANS: u64 = 128;
const COUNTER: u64 = 256;
/// A kernel refuses this bit and any higher one, so that it never ignores an option of a later release.
const FIRST_UNKNOWN: u64 = 512;

fn put_options(frame: &mut Frame, options: &Option<Options>) {
    let Some(Options { rate, clock, trace, trigger, precise, spans }) = *options else { return frame.put(&[0]) };
    let clock = match clock {
        Clock::Tsc => 0,
        Clock::I8254 => I8254,
        Clock::Counter => COUNTER,
    };
    let trace = match trace {
        None => 0,
        Some(TraceMode::KeepLatest) => TRACE,
        Some(TraceMode::StopWhenFull) => TRACE | STOP_WHEN_FULL,
    };
    let switches = (u64::from(precise) * PRECISE) | (u64::from(spans) * SPANS);
    frame.put(&[PRESENT | rate.map_or(0, |_| SAMPLING) | clock | trace | trigger.map_or(0, |_| TRIGGER) | switches]);
    if let Some(rate) = rate {
        frame.put(&[rate.into()]);
    }
    if let Some(Trigger { function, nanoseconds }) = trigger {
        frame.put(&[function, nanoseconds]);
    }
}

fn options(fields: &mut Fields<'_>) -> Option<Option<Options>> {
    let bits = fields.next().filter(|&bits: &u64| bits < FIRST_UNKNOWN)?;
    let has = |bit: u64| bits & bit != 0;
    let options = Options {
        rate: if has(SAMPLING) { Some(fields.next()?) } else { None },
        clock: match bits & (I8254 | COUNTER) {
            0 => Clock::Tsc,
            I8254 => Clock::I8254,
            _ => Clock::Counter,
        },
        trace: has(TRACE).then_some(if has(STOP_WHEN_FULL) { TraceMode::StopWhenFull } else { TraceMode::KeepLatest }),
        trigger: if has(TRIGGER) {
            Some(Trigger { function: fields.next()?, nanoseconds: fields.next()? })
        } else {
            None
        },
        precise: has(PRECISE),
        spans: has(SPANS),
    };
    Some(has(PRESENT).then_some(options))
}

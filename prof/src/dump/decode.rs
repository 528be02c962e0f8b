//! Bytes to items, for every released version. Version 1 has no lengths, and so no later fields. Before version 3,
//! an item's head is its tag alone.

use super::codes::*;
use super::*;
use core::fmt;

/// Why bytes are not a dump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecodeError {
    /// The dump has this version, which this release does not know.
    Version(u64),
    /// The dump has something that a later release added, and without which it would be misread.
    Later,
    /// The bytes end early.
    Truncated,
    /// The named part makes no sense.
    Malformed(&'static str),
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Version(version) => write!(
                f,
                "the profile has format version {version}, and this guprof reads up to {VERSION}; install newer tools"
            ),
            Self::Later => {
                f.write_str("the profile was made by a later guprof, and needs what that added; install newer tools")
            }
            Self::Truncated => f.write_str("the profile is cut short; dump it again"),
            Self::Malformed(part) => write!(f, "the profile is damaged ({part}); dump it again"),
        }
    }
}

impl core::error::Error for DecodeError {}

/// Reads a dump, item by item.
pub struct Decoder<'a> {
    rest: &'a [u8],
    version: u64,
    previous: Previous,
}

impl<'a> Decoder<'a> {
    /// Checks the version.
    pub fn new(bytes: &'a [u8]) -> Result<Self, DecodeError> {
        let mut decoder = Self { rest: bytes, version: 0, previous: Previous::default() };
        match decoder.number()? {
            version @ 1..=VERSION => Ok(Self { version, ..decoder }),
            other => Err(DecodeError::Version(other)),
        }
    }

    /// Whether every byte has been read.
    pub fn is_finished(&self) -> bool {
        self.rest.is_empty()
    }

    /// Reads the next item.
    pub fn item(&mut self) -> Result<Item<'a>, DecodeError> {
        let head = self.number()?;
        let (tag, may_pass) = if self.version < 3 { (head, true) } else { (head >> 1, head & 1 == 1) };
        if self.version == 1 {
            return if matches!(tag, END..=TRACE | EVENT..=24 | NODE..=53) {
                self.fields(tag)
            } else {
                Err(UNKNOWN_CODE)
            };
        }
        let fields = self.bytes()?;
        let after = core::mem::replace(&mut self.rest, fields);
        let item = if self.version == 2 && tag >= UNIT { Ok(Item::Unknown(tag)) } else { self.fields(tag) };
        // Fields that a later release added are passed over.
        self.rest = after;
        match item {
            Err(DecodeError::Truncated) => Err(TOO_SHORT),
            Ok(Item::Unknown(_)) | Err(UNKNOWN_CODE) if self.version >= 3 => {
                // Links count nodes, so none can be left out.
                let may_pass = may_pass && !(NODE..UNIT).contains(&tag);
                may_pass.then_some(Item::Unknown(tag)).ok_or(DecodeError::Later)
            }
            item => item,
        }
    }

    fn fields(&mut self, tag: u64) -> Result<Item<'a>, DecodeError> {
        Ok(match tag {
            END => Item::End,
            HEADER => Item::Header(self.header()?),
            SKIPPED => {
                let start = self.pc()?;
                Item::Skipped { start, end: start.wrapping_add(self.number()?) }
            }
            MARK => Item::Mark { pc: self.pc()?, name: self.bytes()? },
            CPU => Item::Cpu(self.totals()?),
            UNPLACED => Item::Unplaced(Unplaced { function: self.pc()?, calls: self.number()?, ticks: self.signed()? }),
            SAMPLES => Item::Samples(Samples { pc: self.pc()?, count: self.number()? }),
            TRACE => Item::Trace(TraceWindow {
                started_at: self.number()?,
                lost_before: self.number()?,
                lost_after: self.number()?,
                frozen: self.coded(Frozen::from_code)?,
                thread: self.small()?,
            }),
            EVENT..NODE => {
                let kind = EventKind::from_parts(tag - EVENT, self.small()?);
                self.previous.at = self.previous.at.wrapping_add_signed(self.signed()?);
                let (at, spent) = (self.previous.at, self.signed()?);
                kind.map_or(Item::Unknown(tag), |kind| Item::Event(Event { at, spent, kind }))
            }
            NODE..UNIT => Item::Node(self.node(tag - NODE)?),
            NAME => Item::Name { key: self.number()?, name: self.bytes()? },
            OVERHEAD => Item::Overhead(Overhead {
                cause: self.coded(Cause::from_code)?,
                count: self.number()?,
                ticks: self.signed()?,
            }),
            UNSURE => Item::Unsure(Unsure { function: self.number()?, ticks: self.number()? }),
            THREAD => Item::Thread(Thread {
                name: self.number()?,
                count: self.number()?,
                stack_bytes: self.number()?,
                deepest: self.link()?,
            }),
            SPAN => Item::Span(self.span()?),
            BLOCK => Item::Block { pc: self.pc()?, lengths: self.bytes()? },
            BLOCK_RUNS => {
                Item::BlockRuns(BlockRuns { node: self.link()?, block: self.small()?, count: self.number()? })
            }
            REPEAT => Item::Repeat(self.bytes()?),
            UNIT => Item::Unit(self.bytes()?),
            IMAGE => Item::Image { build: self.build()?, path: self.bytes()? },
            FACT => Item::Fact { name: self.bytes()?, value: self.bytes()? },
            RUN => Item::Run(Run { wall: self.number()?, resets: self.number()? }),
            DOUBT => {
                let kind = self.coded(DoubtKind::from_code)?;
                let doubt = Doubt { kind, count: self.number()?, bound: self.number()?, place: self.number()? };
                Item::Doubt(doubt, self.bytes()?)
            }
            LABEL => Item::Label(Label {
                key: self.number()?,
                kind: self.coded(NodeKind::from_code)?,
                entry: self.number()?,
            }),
            MEMBER => Item::Member(Member { key: self.number()?, id: self.small()?, namesake: self.namesake()? }),
            OPEN_SPAN => Item::OpenSpan(self.span()?),
            INTERRUPTED => Item::Interrupted(Interrupted { thread: self.number()?, node: self.small()? }),
            MASKED => Item::Masked(self.spent()?),
            COST => Item::Cost(self.spent()?),
            BRANCH => Item::Branch(Branch { pc: self.number()?, taken: self.number()?, not_taken: self.number()? }),
            DEVICE => Item::Device { count: self.number()?, name: self.bytes()? },
            LATENCY => Item::Latency(Latency {
                function: self.number()?,
                is_trap: self.number()? != 0,
                least: self.number()?,
                most: self.number()?,
                worst: self.link()?,
                worst_at: self.number()?,
            }),
            DURATIONS => Item::Durations(Durations { from: self.number()?, count: self.number()? }),
            _ => Item::Unknown(tag),
        })
    }

    fn span(&mut self) -> Result<Span, DecodeError> {
        Ok(Span {
            kind: self.coded(SpanKind::from_code)?,
            node: self.link()?,
            lock: self.number()?,
            count: self.number()?,
            total: self.number()?,
            max: self.number()?,
            ended_at: self.number()?,
        })
    }

    fn spent(&mut self) -> Result<Spent, DecodeError> {
        Ok(Spent { node: self.link()?, pc: self.number()?, ticks: self.number()? })
    }

    fn namesake(&mut self) -> Result<Namesake, DecodeError> {
        match self.number()? {
            0 => self.number().map(Namesake::Function),
            1 => self.small().map(Namesake::Program),
            _ => Err(UNKNOWN_CODE),
        }
    }

    fn build(&mut self) -> Result<BuildId, DecodeError> {
        match self.number()? {
            0 => self.bytes().map(BuildId::gnu),
            1 => Ok(BuildId::Text { start: self.number()?, len: self.small()?, crc: self.small()? }),
            _ => Err(UNKNOWN_CODE),
        }
    }

    fn header(&mut self) -> Result<Header, DecodeError> {
        let header = Header {
            build: self.build()?,
            anchor: self.number()?,
            text_start: self.number()?,
            text_end: self.number()?,
            source: self.coded(Source::from_code)?,
            ticks_per_second: self.number()?,
            machine: self.coded(Machine::from_code)?,
            call_cost: self.number()?,
            starts: self.number()?,
            ..Header::default()
        };
        let flags = self.number()?;
        let [rescued, intruded, unattached, precise, spans, threads, unrepeatable] =
            core::array::from_fn(|bit| flags >> bit & 1 != 0);
        let instruction_set = InstructionSet::from_code(self.added()?).ok_or(UNKNOWN_CODE)?;
        let origin = Origin::from_code(self.added()?).ok_or(UNKNOWN_CODE)?;
        Ok(Header {
            rescued,
            intruded,
            unattached,
            precise,
            spans,
            threads,
            unrepeatable,
            instruction_set,
            origin,
            ..header
        })
    }

    fn totals(&mut self) -> Result<Totals, DecodeError> {
        self.previous.nodes = 0;
        Ok(Totals {
            cpu: self.small()?,
            elapsed: self.number()?,
            overhead: self.signed()?,
            interrupts: self.number()?,
            switches: self.number()?,
            losses: Losses {
                resyncs: self.number()?,
                too_deep: self.number()?,
                clock_steps: self.number()?,
                unwrapped_interrupts: self.number()?,
                dropped_interrupts: self.number()?,
                dropped_samples: self.number()?,
                dropped_spans: self.added()?,
            },
            call_cost: [self.added()?, self.added()?],
        })
    }

    fn node(&mut self, code: u64) -> Result<Node, DecodeError> {
        let number = self.previous.nodes;
        self.previous.nodes = number.checked_add(1).ok_or(TOO_LARGE)?;
        let earlier = |back: u32| match number.checked_sub(back) {
            Some(other) if back > 0 => Ok(other),
            _ => Err(DecodeError::Malformed("a link to no earlier node")),
        };
        let kind = NodeKind::from_code(code / 2).ok_or(UNKNOWN_CODE)?;
        let parent = match self.small()? {
            0 => None,
            back => Some(earlier(back)?),
        };
        let folded_into = if code % 2 == 1 { Some(earlier(self.small()?)?) } else { None };
        let mut site = 0;
        if matches!(kind, NodeKind::Call | NodeKind::Arc) {
            let base = if parent == number.checked_sub(1) { self.previous.pc } else { self.previous.site };
            site = base.wrapping_add_signed(self.signed()?);
            self.previous.site = site;
        }
        let node =
            Node { kind, parent, folded_into, site, pc: self.pc()?, calls: self.number()?, ticks: self.signed()? };
        Ok(if kind.is_root() { Node { site: self.added()?, ..node } } else { node })
    }

    fn pc(&mut self) -> Result<u64, DecodeError> {
        self.previous.pc = self.previous.pc.wrapping_add_signed(self.signed()?);
        Ok(self.previous.pc)
    }

    fn bytes(&mut self) -> Result<&'a [u8], DecodeError> {
        let len = self.small()? as usize;
        let (bytes, rest) = self.rest.split_at_checked(len).ok_or(DecodeError::Truncated)?;
        self.rest = rest;
        Ok(bytes)
    }

    fn coded<T>(&mut self, from_code: fn(u64) -> Option<T>) -> Result<T, DecodeError> {
        from_code(self.number()?).ok_or(UNKNOWN_CODE)
    }

    /// A field that an item did not always have. It is zero where it is missing.
    fn added(&mut self) -> Result<u64, DecodeError> {
        if self.version == 1 || self.rest.is_empty() { Ok(0) } else { self.number() }
    }

    fn link(&mut self) -> Result<Option<u32>, DecodeError> {
        Ok(self.small()?.checked_sub(1))
    }

    fn small(&mut self) -> Result<u32, DecodeError> {
        self.number()?.try_into().map_err(|_| TOO_LARGE)
    }

    fn signed(&mut self) -> Result<i64, DecodeError> {
        self.number().map(|n| (n >> 1) as i64 ^ -((n & 1) as i64))
    }

    fn number(&mut self) -> Result<u64, DecodeError> {
        let (number, rest) = unsigned_varint::decode::u64(self.rest).map_err(|error| match error {
            unsigned_varint::decode::Error::Insufficient => DecodeError::Truncated,
            _ => DecodeError::Malformed("a badly written number"),
        })?;
        self.rest = rest;
        Ok(number)
    }
}

const UNKNOWN_CODE: DecodeError = DecodeError::Malformed("an unknown code");
const TOO_SHORT: DecodeError = DecodeError::Malformed("an item shorter than its fields");
const TOO_LARGE: DecodeError = DecodeError::Malformed("a number too large for its field");

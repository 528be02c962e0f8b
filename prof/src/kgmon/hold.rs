//! Answers the host's `kgmon`.
//!
//! To dump, reset or filter, the host has the profiler held: `kgmon` pauses it, keeps it from everybody else, and
//! reads further requests itself. No event can then come between a dump and the reset that the host asks for once
//! the dump is on its disk. If the host falls silent, the recording resumes with its data.

use super::Buffers;
use super::line::{self, Line};
use crate::control::{Language, Message, Profiler};
use crate::wire::{Ask, Frame, Id, Numbers, PATIENCE_MS, PIECE_BYTES, Piece, Reply, Request, Summary};
use crate::{Console, Error, Options};
use core::ops::Range;

/// After this many requests of another host with none of the holder's between, the holder counts as gone. Under
/// `--exact` the kernel's seconds are long, and the next `kgmon` should not have to wait for them.
const KNOCKS: u32 = 8;

/// While it works through this many pieces without sending one, the kernel gives one sign of life.
const PIECES_PER_SIGN: u32 = 2048;

/// What lasts from one request to the next.
pub(super) struct State {
    /// The holder's latest request.
    id: Id,
    request: Frame,
    /// For all that is sent.
    frame: Frame,
    /// The recording that starts when the hold ends.
    resume: Option<Options>,
    /// Kept, so that a request that arrives twice does not cost two passes over the dump.
    summary: Option<Summary>,
    /// The pieces of a `Fetch` that are due now, and where in `request` the later runs are.
    run: Range<u64>,
    later_runs: usize,
}

impl State {
    pub(super) const NONE: Self = Self {
        id: Id { host: 0, serial: 0 },
        request: Frame::EMPTY,
        frame: Frame::EMPTY,
        resume: None,
        summary: None,
        run: 0..0,
        later_runs: 0,
    };
}

fn refusal(error: Error) -> Reply<Message> {
    if error == Error::Busy { Reply::Busy } else { Reply::Refused(error.message(Language::KERNEL)) }
}

fn unknown(version: u64) -> Reply<Message> {
    const _: () = assert!(crate::wire::VERSION == 1);
    let text = "this kernel speaks version 1 of kgmon's dialogue and does not know this request of version {}; use \
                the same release of guprof on both sides";
    Reply::Refused(Message { text, number: version })
}

#[inline(never)]
fn find_request(text: &[u8], frame: &mut Frame) -> Option<Id> {
    Request::find(text, frame)
}

/// Answers a request with `error`. The exit status is zero if it arrived whole.
#[inline(never)]
pub(super) fn refuse(text: &[u8], console: &mut dyn Console, error: Error) -> u8 {
    let mut frame = Frame::EMPTY;
    let Some(id) = find_request(text, &mut frame) else {
        line::report_damage(console);
        return 1;
    };
    let reply = if let Ask::Unknown(version) = Ask::from_frame(&frame) { unknown(version) } else { refusal(error) };
    reply.fill(id, &mut frame).send(console);
    0
}

/// Answers a request that came through the shell. The exit status is zero if it arrived whole, whatever the answer.
#[inline(always)]
pub(super) fn answer(text: &[u8], console: &mut dyn Console, profiler: &mut dyn Profiler, buffers: &mut Buffers) -> u8 {
    let Some(id) = find_request(text, &mut buffers.hold.request) else {
        line::report_damage(console);
        return 1;
    };
    (buffers.hold.id, buffers.hold.summary) = (id, None);
    let mut hold = Hold { console, line: &mut buffers.line, state: &mut buffers.hold };
    if !hold.is_granted(profiler) {
        return 0;
    }
    let mut done = profiler.halt();
    if done.is_ok() {
        hold.serve(profiler);
        done = super::start(profiler, &hold.state.resume);
    }
    done.unwrap_or_else(|error| hold.fail(error));
    0
}

struct Hold<'a> {
    console: &'a mut dyn Console,
    line: &'a mut Line,
    state: &'a mut State,
}

/// What a request leaves to be done.
enum Step {
    Listen,
    Measure,
    Fetch,
    Release,
}

impl Hold<'_> {
    fn reply(&mut self, reply: &Reply<Message>) {
        reply.fill(self.state.id, &mut self.state.frame).send(self.console);
    }

    #[inline(never)]
    fn fail(&mut self, error: Error) {
        self.reply(&refusal(error));
    }

    /// Answers the first request, unless it asks for a hold that it can have.
    #[inline(never)]
    fn is_granted(&mut self, profiler: &dyn Profiler) -> bool {
        let reply = match Ask::from_frame(&self.state.request) {
            Ask::Unknown(version) => unknown(version),
            Ask::Status => Reply::Status(profiler.identity(), profiler.running()),
            Ask::Hold { check, reset, .. } => match check.map_or(Ok(()), |options| profiler.check(&options, reset)) {
                Ok(()) => {
                    self.state.resume = profiler.running();
                    return true;
                }
                Err(error) => refusal(error),
            },
            _ => Reply::NotHeld,
        };
        self.reply(&reply);
        false
    }

    /// Answers requests, from the one that asked for the hold, until the holder ends it or is gone.
    #[inline(always)]
    fn serve(&mut self, profiler: &mut dyn Profiler) {
        loop {
            let goes_on = match self.step(profiler) {
                Step::Listen => self.receive(profiler),
                Step::Measure => {
                    self.measure(profiler);
                    self.receive(profiler)
                }
                Step::Fetch => self.send_pieces(profiler),
                Step::Release => false,
            };
            if !goes_on {
                return;
            }
        }
    }

    #[inline(never)]
    fn step(&mut self, profiler: &mut dyn Profiler) -> Step {
        let state = &mut *self.state;
        let done = |result: Result<(), Error>| result.map_or_else(refusal, |()| Reply::Done);
        let (reply, step) = match Ask::from_frame(&state.request) {
            ask @ (Ask::Status | Ask::Hold { .. }) => {
                state.resume = state.resume.filter(|_| !matches!(ask, Ask::Hold { halt: true, .. }));
                (Reply::Status(profiler.identity(), state.resume), Step::Listen)
            }
            Ask::Measure => match state.summary {
                Some(summary) => (Reply::Summary(summary), Step::Listen),
                None => return Step::Measure,
            },
            Ask::Fetch(_) => return Step::Fetch,
            Ask::Reset => {
                state.summary = None;
                (done(profiler.reset()), Step::Listen)
            }
            Ask::Filter { start, hooked, mut lengths } => {
                state.summary = None;
                (done(filter(profiler, start, hooked, &mut lengths)), Step::Listen)
            }
            Ask::Release(options) => match options.map_or(Ok(()), |options| profiler.check(&options, false)) {
                Ok(()) => {
                    state.resume = options.or(state.resume);
                    (Reply::Done, Step::Release)
                }
                Err(error) => (refusal(error), Step::Listen),
            },
            Ask::Unknown(version) => (unknown(version), Step::Release),
        };
        self.reply(&reply);
        step
    }

    /// Waits for the holder's next request. False if the holder is gone.
    #[inline(never)]
    fn receive(&mut self, profiler: &dyn Profiler) -> bool {
        let since = profiler.milliseconds();
        let mut knocks = 0;
        self.line.clear();
        loop {
            let Some(byte) = self.console.read() else {
                // The clock is read only when nothing waits: this thread may have been off the CPU for long.
                if profiler.milliseconds().wrapping_sub(since) > PATIENCE_MS {
                    return false;
                }
                core::hint::spin_loop();
                continue;
            };
            if !self.line.receive(byte) {
                continue;
            }
            match Request::find(self.line.text(), &mut self.state.request) {
                Some(id) if id.host == self.state.id.host => {
                    self.state.id = id;
                    return true;
                }
                Some(id) => {
                    Reply::Busy.fill(id, &mut self.state.frame).send(self.console);
                    knocks += 1;
                }
                None => line::report_damage(self.console),
            }
            self.line.clear();
            if knocks == KNOCKS || profiler.milliseconds().wrapping_sub(since) > 2 * PATIENCE_MS {
                return false;
            }
        }
    }

    #[inline(never)]
    fn measure(&mut self, profiler: &dyn Profiler) {
        let mut quiet = 0;
        let summary = Summary::of(|sum| {
            profiler.dump(&mut |bytes| {
                sum(bytes);
                quiet += bytes.len();
                if quiet >= PIECES_PER_SIGN as usize * PIECE_BYTES {
                    quiet = 0;
                    self.reply(&Reply::Working);
                }
            })
        });
        self.state.summary = summary.ok();
        self.reply(&summary.map_or_else(refusal, Reply::Summary));
    }

    /// Makes one pass over the dump, up to the first request that this pass cannot serve. False if the holder is gone.
    ///
    /// The dump has no buffer and can only be written from its start. So that the work stays linear, the pass waits
    /// where it is for the next `Fetch`, and goes on if that asks for later pieces.
    #[inline(never)]
    fn send_pieces(&mut self, profiler: &dyn Profiler) -> bool {
        self.state.begin_fetch(0);
        let mut ended = None;
        let passed = Piece::cut(
            |cut| profiler.dump(cut),
            |piece, _| {
                let number = u64::from(piece.number);
                while ended.is_none() && !self.state.reaches(number) {
                    self.reply(&Reply::Done);
                    let is_heard = self.receive(profiler);
                    ended = (!is_heard || !self.state.begin_fetch(number)).then_some(is_heard);
                }
                if ended.is_none() && self.state.run.contains(&number) {
                    piece.send(self.console);
                } else if piece.number % PIECES_PER_SIGN == PIECES_PER_SIGN - 1 {
                    self.reply(&Reply::Working);
                }
            },
        );
        ended.unwrap_or_else(|| {
            match passed {
                Ok(()) => self.reply(&Reply::Done),
                Err(error) => self.fail(error),
            }
            self.receive(profiler)
        })
    }
}

impl State {
    /// Whether the request is a `Fetch` that starts at piece `number` or later.
    fn begin_fetch(&mut self, number: u64) -> bool {
        (self.run, self.later_runs) = (0..0, 0);
        Ask::next_run(&self.request, &mut 0).is_some_and(|[first, _]| first >= number)
    }

    /// Moves on to the first run that ends after piece `number`, if there is one.
    fn reaches(&mut self, number: u64) -> bool {
        while self.run.end <= number {
            let Some([gap, count]) = Ask::next_run(&self.request, &mut self.later_runs) else { return false };
            let start = self.run.end.saturating_add(gap);
            self.run = start..start.saturating_add(count);
        }
        true
    }
}

fn filter(profiler: &mut dyn Profiler, mut start: u64, mut hooked: bool, lengths: &mut Numbers) -> Result<(), Error> {
    while let Some(length) = lengths.pop() {
        let end = start.saturating_add(length);
        profiler.filter(start..end, hooked)?;
        (start, hooked) = (end, !hooked);
    }
    Ok(())
}

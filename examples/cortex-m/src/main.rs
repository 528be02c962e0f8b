//! A timer samples a sensor, one task smooths the samples, and another seals them in packets.

#![no_std]
#![no_main]

use core::cell::Cell;
use core::future::poll_fn;
use core::pin::pin;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::task::{Context, Poll, Waker};
use cortex_m::peripheral::syst::SystClkSource;
use cortex_m_rt::{entry, exception};
use cortex_m_semihosting::{debug, hprintln};
use panic_semihosting as _;

const PACKETS: usize = 10;
const SAMPLES_IN_A_PACKET: usize = 32;
/// 10,000 samples a second, at the board's 25 MHz.
const CYCLES_IN_A_PERIOD: u32 = 2500;

static TICKS: AtomicU32 = AtomicU32::new(0);

#[exception]
fn SysTick() {
    TICKS.fetch_add(1, Relaxed);
}

#[entry]
fn main() -> ! {
    let mut timer = cortex_m::Peripherals::take().unwrap().SYST;
    timer.set_clock_source(SystClkSource::Core);
    timer.set_reload(CYCLES_IN_A_PERIOD - 1);
    timer.clear_current();
    timer.enable_interrupt();
    timer.enable_counter();

    let latest = Cell::new(None);
    let (mut sampler, mut sender) = (pin!(sample(&latest)), pin!(send(&latest)));
    // Every interrupt ends the sleep, so no task needs a waker.
    let mut context = Context::from_waker(Waker::noop());
    while sampler.as_mut().poll(&mut context).is_pending() && sender.as_mut().poll(&mut context).is_pending() {
        cortex_m::asm::wfe();
    }
    timer.disable_counter();
    hprintln!("{} ticks", TICKS.load(Relaxed));
    debug::exit(debug::EXIT_SUCCESS);
    unreachable!("QEMU has ended")
}

async fn sample(latest: &Cell<Option<u8>>) {
    let mut window = [0; 16];
    for tick in 1.. {
        until(|| (TICKS.load(Relaxed) >= tick).then_some(())).await;
        window[tick as usize % window.len()] = (tick * tick) as u8;
        latest.set(Some(smooth(&window)));
    }
}

async fn send(latest: &Cell<Option<u8>>) {
    let mut packet = [0; SAMPLES_IN_A_PACKET];
    for number in 0..PACKETS {
        for place in &mut packet {
            *place = until(|| latest.take()).await;
        }
        hprintln!("packet {} has the checksum {:04x}", number, checksum(&packet));
    }
}

fn until<T>(mut answer: impl FnMut() -> Option<T>) -> impl Future<Output = T> {
    poll_fn(move |_| answer().map_or(Poll::Pending, Poll::Ready))
}

#[inline(never)]
fn smooth(window: &[u8]) -> u8 {
    (window.iter().map(|&sample| usize::from(sample)).sum::<usize>() / window.len()) as u8
}

/// CRC-16, a bit at a time.
#[inline(never)]
fn checksum(bytes: &[u8]) -> u16 {
    let shift = |sum: u16, _| (sum << 1) ^ if sum & 0x8000 != 0 { 0x1021 } else { 0 };
    bytes.iter().fold(0xffff, |sum, &byte| (0..8).fold(sum ^ (u16::from(byte) << 8), shift))
}

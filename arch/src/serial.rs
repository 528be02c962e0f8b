//! A ready-made control port, for a kernel that has no serial driver to lend.

use crate::Console;
use crate::port::{inb, outb};

// The registers. While `DIVISOR_ACCESS` is set, the first two hold the divisor.
const DATA: u16 = 0;
const INTERRUPT_ENABLE: u16 = 1;
/// Reads as the interrupt identification, whose top bits say whether the FIFOs are on.
const FIFO_CONTROL: u16 = 2;
const LINE_CONTROL: u16 = 3;
const MODEM_CONTROL: u16 = 4;
const LINE_STATUS: u16 = 5;
const SCRATCH: u16 = 7;

const DIVISOR_ACCESS: u8 = 0x80;
const EIGHT_BITS: u8 = 0x03;
const FIFOS_ARE_ON: u8 = 0xc0;
const FIFOS_ON_14_DEEP: u8 = 0xc1;
const DTR_RTS_OUT2: u8 = 0x0b;
const RECEIVED: u8 = 0x01;
const READY_TO_SEND: u8 = 0x20;
const ALL_SENT: u8 = 0x40;

const FASTEST_BAUD: u32 = 115_200;
/// About a second on real hardware, in which a FIFO drains even at 300 baud.
const DRAIN_READS: u32 = 1_000_000;

/// A polled 16550 serial port with 8 data bits, no parity and one stop bit. It needs no interrupt and no lock.
///
/// Pass it to [`crate::serve`], [`crate::dump`] or [`crate::rescue`].
#[derive(Debug)]
pub struct Serial(u16);

impl Serial {
    /// Sets up the port whose registers start at `base`: 0x3f8 for COM1, 0x2f8 for COM2. Bytes that an earlier driver
    /// left in it are sent first.
    ///
    /// Gives `None` if there is no port there, or if it cannot run at `baud`. The host's default is 115,200.
    ///
    /// # Safety
    ///
    /// The caller may use I/O ports. The eight from `base` belong to a 16550 or to nothing, and no other driver
    /// uses them from here on.
    pub unsafe fn new(base: u16, baud: u32) -> Option<Self> {
        let divisor = FASTEST_BAUD.checked_div(baud).filter(|divisor| divisor * baud == FASTEST_BAUD)?;
        let [low, high] = u16::try_from(divisor).ok()?.to_le_bytes();
        base.checked_add(SCRATCH)?;
        let port = Self(base);
        for pattern in [0x5a, 0xa5] {
            port.set(SCRATCH, pattern);
            (port.get(SCRATCH) == pattern).then_some(())?;
        }
        (0..DRAIN_READS).any(|_| port.get(LINE_STATUS) & ALL_SENT != 0);
        let settings = [
            (LINE_CONTROL, DIVISOR_ACCESS | EIGHT_BITS),
            (DATA, low),
            (DATA + 1, high),
            (LINE_CONTROL, EIGHT_BITS),
            (INTERRUPT_ENABLE, 0),
            (MODEM_CONTROL, DTR_RTS_OUT2),
        ];
        settings.into_iter().for_each(|(register, value)| port.set(register, value));
        // Turning them on empties them.
        if port.get(FIFO_CONTROL) & FIFOS_ARE_ON == 0 {
            port.set(FIFO_CONTROL, FIFOS_ON_14_DEEP);
        }
        Some(port)
    }

    fn get(&self, register: u16) -> u8 {
        // SAFETY: `new`'s caller gave these ports.
        unsafe { inb(self.0 + register) }
    }

    fn set(&self, register: u16, value: u8) {
        // SAFETY: `new`'s caller gave these ports.
        unsafe { outb(self.0 + register, value) }
    }
}

impl Console for Serial {
    fn write(&mut self, bytes: &[u8]) {
        // `READY_TO_SEND` means that the whole FIFO is free, and each look at it is slow under a hypervisor.
        let room = if self.get(FIFO_CONTROL) & FIFOS_ARE_ON == FIFOS_ARE_ON { 16 } else { 1 };
        for part in bytes.chunks(room) {
            while self.get(LINE_STATUS) & READY_TO_SEND == 0 {
                core::hint::spin_loop();
            }
            part.iter().for_each(|&byte| self.set(DATA, byte));
        }
    }

    fn read(&mut self) -> Option<u8> {
        (self.get(LINE_STATUS) & RECEIVED != 0).then(|| self.get(DATA))
    }
}

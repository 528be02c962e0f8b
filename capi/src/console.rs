//! Getting the profile out, through a C kernel's own functions or the ready-made port.

use crate::failure::{Failure, report};
use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::MaybeUninit;
use guprof_x86::{__overhead_stub, Console, Serial};

/// `struct guprof_console`.
#[derive(Clone, Copy)]
#[repr(C)]
struct CConsole {
    write: unsafe extern "C" fn(*mut c_void, *const u8, usize),
    read: Option<unsafe extern "C" fn(*mut c_void) -> c_int>,
    context: *mut c_void,
}

impl Console for CConsole {
    fn write(&mut self, bytes: &[u8]) {
        // SAFETY: the kernel gave the function and its context together.
        unsafe { (self.write)(self.context, bytes.as_ptr(), bytes.len()) }
    }

    fn read(&mut self) -> Option<u8> {
        // SAFETY: as above.
        unsafe { self.read?(self.context) }.try_into().ok()
    }
}

/// `struct guprof_serial`.
#[repr(C)]
struct CSerial {
    console: CConsole,
    port: Serial,
}

const _: () = assert!(size_of::<CSerial>() <= size_of::<CConsole>() + 64 && align_of::<CSerial>() == 8);

unsafe extern "C" fn write_serial(port: *mut c_void, bytes: *const u8, count: usize) {
    // SAFETY: the context is the port that `guprof_serial_open` stored, and the caller has this many bytes.
    unsafe { (*port.cast::<Serial>()).write(core::slice::from_raw_parts(bytes, count)) }
}

unsafe extern "C" fn read_serial(port: *mut c_void) -> c_int {
    // SAFETY: the context is the port that `guprof_serial_open` stored.
    unsafe { (*port.cast::<Serial>()).read() }.map_or(-1, c_int::from)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn guprof_serial_open(serial: &mut MaybeUninit<CSerial>, base: u16, baud: u32) -> Failure {
    // SAFETY: the header asks the same of its caller.
    let Some(port) = (unsafe { Serial::new(base, baud) }) else {
        return c"no 16550 answers at that base, or it cannot run at that rate; COM1 is 0x3f8 and COM2 is 0x2f8"
            .as_ptr();
    };
    let context = serial.as_mut_ptr().wrapping_byte_add(core::mem::offset_of!(CSerial, port)).cast();
    serial.write(CSerial { console: CConsole { write: write_serial, read: Some(read_serial), context }, port });
    core::ptr::null()
}

__overhead_stub!("guprof_dump", dump);
extern "C" fn dump(console: &CConsole) -> Failure {
    report(guprof_x86::dump(&mut { *console }))
}

#[unsafe(no_mangle)]
extern "C" fn guprof_rescue(console: &CConsole) {
    guprof_x86::rescue(&mut { *console });
}

__overhead_stub!("guprof_serve", serve);
extern "C" fn serve(console: &CConsole) {
    guprof_x86::serve(&mut { *console });
}

__overhead_stub!("guprof_kgmon", kgmon);
unsafe extern "C" fn kgmon(arguments: *const c_char, console: &CConsole) -> c_int {
    // SAFETY: the header asks for a C string.
    let Ok(arguments) = unsafe { CStr::from_ptr(arguments) }.to_str() else {
        { *console }.write(b"kgmon: the line is not UTF-8; type it again\r\n");
        return 1;
    };
    guprof_x86::kgmon(arguments, &mut { *console }).into()
}

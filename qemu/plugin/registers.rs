//! Reads the registers and the memory of the CPU that is about to run a block.

use crate::api::{Array, Handle, symbol};
use crate::handlers::Handlers;
use crate::isa::{Entry, Isa, Machine, Number};
use crate::pages::mix;
use crate::private::{Debugger, Memory, Words, find_field};
use crate::stream::MAX_CPUS;
use std::collections::HashSet;
use std::ffi::{CStr, c_char, c_int, c_uint};
use std::ops::Range;

/// How a register's description begins. Later versions add to it.
#[repr(C)]
struct Description {
    handle: Handle,
    name: *const c_char,
}

enum Source {
    /// The plugin interface's, from version 2 on.
    Named(Vec<Option<Handle>>, unsafe extern "C" fn(Handle, *mut Array) -> u8),
    Numbered(Vec<Number>, Debugger),
}

/// Make and use it only while a block is translated, or in a callback that may read registers.
pub struct Registers {
    source: Source,
    words: Option<Words>,
    /// The places of the general registers, which come after those that the instruction set names.
    general: Range<usize>,
    read_memory: Option<unsafe extern "C" fn(u64, *mut Array, usize) -> bool>,
    private_memory: Option<Memory>,
    value: *mut Array,
    pub may_read_memory: bool,
    /// Every address that the traps' vectors were set to.
    pub vectors: HashSet<u64>,
    /// The CPU that runs, and what each is in.
    pub cpu: usize,
    pub handlers: [Handlers; MAX_CPUS],
}

impl Registers {
    pub fn find(isa: Isa) -> Option<Self> {
        // SAFETY: these are the functions' types.
        let (value, read_memory) = unsafe {
            (
                symbol::<unsafe extern "C" fn() -> *mut Array>(c"g_byte_array_new")?(),
                symbol(c"qemu_plugin_read_memory_vaddr"),
            )
        };
        let (names, mut numbers): (Vec<_>, Vec<_>) = isa.registers().into_iter().unzip();
        numbers.extend((0..isa.general_registers()).map(Number::Core));
        let (general, words) = (names.len()..numbers.len(), Words::find(&numbers));
        let source = named(&names, general.len()).or_else(|| {
            Some(Source::Numbered(numbers.into_iter().map(find_field).collect(), Debugger::find(isa, value)?))
        })?;
        Some(Self {
            source,
            words,
            general,
            read_memory,
            private_memory: Memory::find(),
            value,
            may_read_memory: true,
            vectors: HashSet::new(),
            cpu: 0,
            handlers: std::array::from_fn(|_| Handlers::default()),
        })
    }

    /// Notes a handler that begins here. If the last block has ended one, it returns the value for `LEFT`.
    pub fn follow_handlers(&mut self, isa: Isa, entry: Option<Entry>, may_have_left: bool) -> Option<u64> {
        let entry = entry.filter(|entry| !(entry.is_doubtful && may_have_left));
        let within = entry.map_or_else(|| may_have_left.then(|| isa.handled(self))?, |entry| entry.within)?;
        let handlers = &mut self.handlers[self.cpu];
        let left = handlers.go_on_in(within).filter(|_| may_have_left);
        entry.iter().for_each(|entry| handlers.begin(entry));
        left
    }

    /// A hash of the general registers.
    pub fn hash(&mut self) -> u64 {
        self.general.clone().fold(0, |hash, place| mix(hash, self.register(place).unwrap_or(0)))
    }
}

fn named(names: &[String], general: usize) -> Option<Source> {
    // SAFETY: these are the functions' types, and the array holds `length` descriptions of `stride` bytes.
    unsafe {
        let list = symbol::<unsafe extern "C" fn() -> *mut Array>(c"qemu_plugin_get_registers")?();
        let stride = symbol::<unsafe extern "C" fn(*mut Array) -> c_uint>(c"g_array_get_element_size")?(list);
        let all = (0..(*list).length).map(|index| &*(*list).data.add((index * stride) as usize).cast());
        let all: Vec<&Description> = all.collect();
        let find = |name: &String| all.iter().find(|it| CStr::from_ptr(it.name).to_bytes() == name.as_bytes());
        let handles = names.iter().map(|name| find(name).map(|it| it.handle));
        let handles = handles.chain(all.iter().take(general).map(|it| Some(it.handle))).collect();
        symbol::<unsafe extern "C" fn(*mut Array, c_int) -> Handle>(c"g_array_free")?(list, 1);
        Some(Source::Named(handles, symbol(c"qemu_plugin_read_register")?))
    }
}

impl Machine for Registers {
    fn register(&mut self, place: usize) -> Option<u64> {
        if let Some(word) = self.words.as_ref().and_then(|words| words.read(place)) {
            return Some(word);
        }
        match &self.source {
            Source::Named(handles, read) => {
                let handle = (*handles.get(place)?)?;
                // SAFETY: the array is ours, and QEMU appends the register's bytes to it.
                unsafe { Array::number(self.value, || _ = read(handle, self.value)) }
            }
            Source::Numbered(numbers, debugger) => debugger.register(*numbers.get(place)?, self.value),
        }
    }

    fn memory(&mut self, address: u64, into: &mut [u8]) -> bool {
        if !self.may_read_memory {
            return false;
        }
        let Some(read) = self.read_memory else {
            return self.private_memory.as_ref().is_some_and(|memory| memory.read(address, into));
        };
        // SAFETY: the array is ours, and QEMU has filled so many of its bytes if it succeeds.
        unsafe {
            let is_read = read(address, self.value, into.len());
            if is_read {
                into.as_mut_ptr().copy_from((*self.value).data, into.len());
            }
            is_read
        }
    }

    fn has_vectors_at(&self, address: u64) -> bool {
        self.vectors.contains(&address)
    }

    fn handlers(&self) -> &[u16] {
        &self.handlers[self.cpu].causes
    }
}

//! Writes a program in Rust. One crate cannot have a function without sleds, so those are declared here and written in C.

use crate::program::{Call, Form, Function, Head, Program, Statement};
use std::fmt::Write;

const PRELUDE: &str = r#"#![no_std]
#![allow(warnings)]
unsafe extern "C" {
    static mut sink: u32;
    static mut counter: u32;
    static mut fuel: u32;
    static mut script: [u8; 32];
}
macro_rules! get { ($place:expr) => { (&raw const $place).read_volatile() } }
macro_rules! put { ($place:expr, $value:expr) => {{ let value = $value; (&raw mut $place).write_volatile(value); value }} }
trait Object { unsafe fn call(&self, x: u32) -> u32; }
"#;

pub fn file(program: &Program) -> String {
    let (mut text, count) = (String::from(PRELUDE), program.0.len());
    let names: Vec<_> = program.0.iter().map(|function| function.name.as_str()).collect();
    let pointers = format!("[unsafe extern \"C\" fn(u32) -> u32; {count}] = [{}]", names.join(", "));
    _ = writeln!(text, "#[no_mangle] static mut pointers: {pointers};");
    for function @ Function { name, .. } in &program.0 {
        let (body, call) = (body(program, function), direct(function));
        let exported =
            |attribute| format!("#[no_mangle] #[{attribute}] pub unsafe extern \"C\" fn {name}(mut x: u32) -> u32");
        // C calls a generic function or a method through a plain one.
        let wrapper = format!("{} {{ {call}(x) }}", exported("inline(never)"));
        _ = match function.form {
            _ if !function.is_hooked => writeln!(text, "unsafe extern \"C\" {{ fn {name}(x: u32) -> u32; }}"),
            Form::Plain => writeln!(text, "{} {body}", exported("inline(never)")),
            Form::Cold => writeln!(text, "#[cold] {} {body}", exported("inline(never)")),
            Form::Inline => writeln!(text, "{} {body}", exported("inline")),
            Form::Generic => {
                writeln!(text, "#[inline(never)] unsafe fn generic_{name}<T>(mut x: u32) -> u32 {body}{wrapper}")
            }
            Form::Virtual => writeln!(
                text,
                "struct type_{name};\nstatic mut object_{name}: &dyn Object = &type_{name};\n\
                 impl Object for type_{name} {{ unsafe fn call(&self, mut x: u32) -> u32 {body}}}\n{wrapper}"
            ),
        };
    }
    text
}

/// What a call of `function` from Rust starts with.
fn direct(Function { name, form, is_hooked, .. }: &Function) -> String {
    match form {
        Form::Generic if *is_hooked => format!("generic_{name}::<u8>"),
        Form::Virtual if *is_hooked => format!("get!(object_{name}).call"),
        _ => name.clone(),
    }
}

fn body(program: &Program, function: &Function) -> String {
    let head = match function.head {
        Head::None => String::new(),
        Head::CountDown => "while put!(counter, get!(counter) - 1) & 3 != 0 {}\n".into(),
        Head::Interpreter(cases) => {
            let cases: String =
                (2..cases).map(|case| format!("{case} => _ = put!(sink, get!(sink) ^ {}),\n", case * case)).collect();
            let next = "*(&raw const script).cast::<u8>().add(put!(counter, get!(counter) + 1) as usize & 31)";
            format!("loop {{ match {next} {{\n0 => break,\n{cases}_ => {{}}\n}} }}\n")
        }
    };
    let frame = match function.frame_bytes {
        0 => String::new(),
        bytes => {
            format!("let frame = core::mem::MaybeUninit::<[u8; {bytes}]>::uninit();\ncore::hint::black_box(&frame);\n")
        }
    };
    format!("{{\n{head}{frame}{}{}}}\n", block(program, &function.body), leave(program, function.tail))
}

fn block(program: &Program, statements: &[Statement]) -> String {
    let block = |statements: &[Statement]| block(program, statements);
    let statement = |statement: &Statement| match statement {
        Statement::Work(factor) => format!("x = put!(sink, x * {factor} + (x >> 7));\n"),
        Statement::Mark => String::new(),
        Statement::Call(made) => call(program, *made, "x += 77 +"),
        Statement::Loop(turns, body) => format!("for _ in 0..{turns} {{\n{}}}\n", block(body)),
        Statement::If(bit, body) => format!("if x & {bit} != 0 {{\n{}}}\n", block(body)),
        Statement::ReturnIf(bit, tail) => format!("if x & {bit} != 0 {{\n{}}}\n", leave(program, *tail)),
        Statement::Switch(cases) => {
            let cases: String =
                cases.iter().enumerate().map(|(case, body)| format!("{case} => {{\n{}}}\n", block(body))).collect();
            format!("match x >> 2 & 7 {{\n{cases}_ => {{}}\n}}\n")
        }
    };
    statements.iter().map(statement).collect()
}

fn leave(program: &Program, tail: Option<Call>) -> String {
    tail.map(|tail| call(program, tail, "return")).unwrap_or_default() + "return x;\n"
}

/// `usage` stands before the call.
fn call(program: &Program, call: Call, usage: &str) -> String {
    let callee =
        if call.is_indirect { format!("get!(pointers[{}])", call.callee) } else { direct(&program.0[call.callee]) };
    match call.burns_fuel {
        true => format!("if get!(fuel) != 0 {{ put!(fuel, get!(fuel) - 1); {usage} {callee}(x + 9); }}\n"),
        false => format!("{usage} {callee}(x);\n"),
    }
}

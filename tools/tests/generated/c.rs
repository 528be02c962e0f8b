//! Writes a program in C or C++.

use crate::program::{Call, Form, Function, Head, Program, Statement};

/// Starts every file.
pub const PRELUDE: &str = r#"#include <guprof.h>
#define NOINLINE __attribute__((noinline))
#ifdef __clang__
#define UNHOOKED __attribute__((xray_never_instrument))
#define NESTED_WORK(factor) sink = x = x * factor + (x >> 7)
#else
#define UNHOOKED __attribute__((no_instrument_function))
#define NESTED_WORK(factor) do { NOINLINE void nested(void) { sink = x = x * factor + (x >> 7); } nested(); } while (0)
#endif
#ifdef __cplusplus
extern "C" {
#endif
extern volatile unsigned sink, counter, fuel;
extern unsigned cursor;
extern unsigned char script[32];
extern unsigned (*volatile pointers[])(unsigned);
unsigned run(unsigned x);
#ifdef __cplusplus
}
#endif
"#;

const BASES: &str = "struct First { virtual void first() {} long field = 0; };
struct Second { virtual unsigned call(unsigned x) = 0; };
extern \"C\" inline __attribute__((used)) void __cxa_pure_virtual() {}\n";

pub struct Writer<'a> {
    pub program: &'a Program,
    pub is_cpp: bool,
}

impl Writer<'_> {
    /// Two files. Each has its own copy of what would be in a header.
    pub fn files(&self) -> [String; 2] {
        let functions = || self.program.0.iter();
        let bases = if self.is_cpp { BASES } else { "" };
        let declarations: String = functions().map(|function| self.declaration(function)).collect();
        let pointers: Vec<_> = functions().map(|function| self.address(function).unwrap_or("0".into())).collect();
        let mut files = [0, 1].map(|_| format!("{PRELUDE}{bases}{declarations}"));
        files[0] += &format!("unsigned (*volatile pointers[])(unsigned) = {{{}}};\n", pointers.join(", "));
        for (index, file) in files.iter_mut().enumerate() {
            for function @ Function { name, .. } in functions() {
                if function.file == index || !matches!(self.form(function), Form::Plain | Form::Cold) {
                    *file += &format!("{} {}", self.signature(function), self.body(function));
                }
                if function.file == index && self.form(function) == Form::Virtual {
                    *file += &format!("static {name} {name}_object;\nSecond *volatile {name}_base = &{name}_object;\n");
                }
            }
        }
        files
    }

    /// The functions that have no hooks, for a kernel whose others are in Rust.
    pub fn unhooked(&self) -> String {
        let declarations = self.program.0.iter().map(|function| format!("unsigned {}(unsigned);\n", function.name));
        let unhooked = self.program.0.iter().filter(|function| !function.is_hooked);
        let definitions =
            unhooked.map(|function| format!("NOINLINE unsigned {}(unsigned x) {}", function.name, self.body(function)));
        [PRELUDE.into()].into_iter().chain(declarations).chain(definitions).collect()
    }

    fn form(&self, function: &Function) -> Form {
        if !self.is_cpp && matches!(function.form, Form::Generic | Form::Virtual) { Form::Plain } else { function.form }
    }

    fn attributes(function: &Function) -> &'static str {
        if function.is_hooked { "NOINLINE" } else { "NOINLINE UNHOOKED" }
    }

    fn signature(&self, function @ Function { name, .. }: &Function) -> String {
        let attributes = Self::attributes(function);
        match self.form(function) {
            Form::Plain => format!("{attributes} unsigned {name}(unsigned x)"),
            Form::Cold => format!("{attributes} __attribute__((cold)) unsigned {name}(unsigned x)"),
            Form::Inline => format!("{} static inline unsigned {name}(unsigned x)", &attributes["NOINLINE".len()..]),
            Form::Generic => format!("template <class T> {attributes} T {name}(T x)"),
            Form::Virtual => format!("inline unsigned {name}::call(unsigned x)"),
        }
    }

    fn declaration(&self, function @ Function { name, .. }: &Function) -> String {
        match self.form(function) {
            Form::Virtual => format!(
                "struct {name} : First, Second {{ {} inline unsigned call(unsigned x) override; }};\n\
                 extern Second *volatile {name}_base;\n",
                Self::attributes(function)
            ),
            _ => format!("{};\n", self.signature(function)),
        }
    }

    fn address(&self, function: &Function) -> Option<String> {
        match self.form(function) {
            Form::Virtual => None,
            Form::Generic => Some(format!("{}<unsigned>", function.name)),
            _ => Some(function.name.clone()),
        }
    }

    fn body(&self, function: &Function) -> String {
        let head = match function.head {
            Head::None => String::new(),
            Head::CountDown => "while (--counter & 3) {}\n".into(),
            Head::Interpreter(cases) => {
                let cases: String =
                    (2..cases).map(|case| format!("case {case}: sink ^= {}; continue;\n", case * case)).collect();
                let next = if function.file == 0 { "cursor" } else { "counter" };
                format!(
                    "for (;;) {{ switch (script[{next}++ % 32]) {{\ncase 0: break;\ndefault: continue;\n{cases}}} break; }}\n"
                )
            }
        };
        let (open, close) = match function.frame_bytes {
            0 => Default::default(),
            bytes => (format!("volatile char frame[{bytes}];\nframe[x % {bytes}] = 1;\n"), "frame[0] = 2;\n"),
        };
        format!("{{\n{head}{open}{}{close}{}}}\n", self.block(&function.body), self.leave(function.tail))
    }

    fn block(&self, statements: &[Statement]) -> String {
        statements.iter().map(|statement| self.statement(statement)).collect()
    }

    fn statement(&self, statement: &Statement) -> String {
        match statement {
            Statement::Work(factor) if factor % 5 == 0 && !self.is_cpp => format!("NESTED_WORK({factor});\n"),
            Statement::Work(factor) => format!("sink = x = x * {factor} + (x >> 7);\n"),
            Statement::Mark => "GUPROF_MARK(\"mark\");\n".into(),
            Statement::Call(call) => self.call(*call, "x += 77 +"),
            Statement::Loop(turns, body) => format!("for (int i = 0; i < {turns}; i++) {{\n{}}}\n", self.block(body)),
            Statement::If(bit, body) => format!("if (x & {bit}) {{\n{}}}\n", self.block(body)),
            Statement::ReturnIf(bit, tail) => format!("if (x & {bit}) {{\n{}}}\n", self.leave(*tail)),
            Statement::Switch(cases) => {
                let case = |(case, body): (usize, &Vec<_>)| format!("case {case}:\n{}break;\n", self.block(body));
                format!("switch (x >> 2 & 7) {{\n{}}}\n", cases.iter().enumerate().map(case).collect::<String>())
            }
        }
    }

    fn leave(&self, tail: Option<Call>) -> String {
        tail.map(|call| self.call(call, "return")).unwrap_or_default() + "return x;\n"
    }

    /// `usage` stands before the call.
    fn call(&self, call: Call, usage: &str) -> String {
        let function = &self.program.0[call.callee];
        let callee = match self.address(function) {
            Some(_) if call.is_indirect => format!("pointers[{}]", call.callee),
            Some(address) => address,
            None => format!("{}_base->call", function.name),
        };
        match call.burns_fuel {
            true => format!("if (fuel) {{ fuel = fuel - 1; {usage} {callee}(x + 9); }}\n"),
            false => format!("{usage} {callee}(x);\n"),
        }
    }
}

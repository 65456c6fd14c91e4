//! Reads the lines of gdb's machine interface, and quotes text for it.

use std::iter::Peekable;
use std::str::Bytes;

/// gdb's own values nest a few levels deep; a line that some program printed may do anything.
const DEEPEST: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Text(String),
    /// A tuple or a list. Members without a name have an empty one.
    Group(Vec<(String, Value)>),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Line {
    /// `^`: the outcome of the command that had this token.
    Result { token: Option<u64>, class: String, fields: Value },
    /// `*` or `=`: something has happened.
    Notice { class: String, fields: Value },
    /// What gdb would have shown a person, or what something that it ran has printed.
    Text(String),
}

impl Value {
    pub fn members(&self) -> impl Iterator<Item = &(String, Value)> {
        match self {
            Self::Text(_) => [].iter(),
            Self::Group(members) => members.iter(),
        }
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.members().find(|member| member.0 == name).map(|member| &member.1)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        if let Self::Text(text) = self.get(name)? { Some(text) } else { None }
    }
}

pub fn parse(line: &str) -> Line {
    if line.trim_end() == "(gdb)" {
        return Line::Text(String::new());
    }
    record(line.trim_end()).unwrap_or_else(|| Line::Text(format!("{line}\n")))
}

fn record(line: &str) -> Option<Line> {
    let (token, rest) = line.split_at(line.find(|c: char| !c.is_ascii_digit())?);
    let (kind, rest) = rest.split_at_checked(1)?;
    if matches!(kind, "~" | "@" | "&") {
        return string(&mut rest.strip_prefix('"')?.bytes().peekable()).map(Line::Text);
    }
    let (class, rest) = rest.split_once(',').unwrap_or((rest, ""));
    let (class, fields) = (class.into(), group(&mut rest.bytes().peekable(), None, 0)?);
    match kind {
        "^" => Some(Line::Result { token: token.parse().ok(), class, fields }),
        "*" | "=" => Some(Line::Notice { class, fields }),
        _ => None,
    }
}

fn group(bytes: &mut Peekable<Bytes>, close: Option<u8>, depth: usize) -> Option<Value> {
    let mut members = Vec::new();
    while bytes.peek().copied() != close {
        let name = std::iter::from_fn(|| bytes.next_if(|byte| !b"=\"{[".contains(byte))).map(char::from).collect();
        bytes.next_if_eq(&b'=');
        let value = match bytes.next().filter(|_| depth < DEEPEST)? {
            b'"' => Value::Text(string(bytes)?),
            b'{' => group(bytes, Some(b'}'), depth + 1)?,
            b'[' => group(bytes, Some(b']'), depth + 1)?,
            _ => return None,
        };
        members.push((name, value));
        bytes.next_if_eq(&b',');
    }
    bytes.next();
    Some(Value::Group(members))
}

/// The rest of a string in C's notation.
fn string(bytes: &mut Peekable<Bytes>) -> Option<String> {
    let mut text = Vec::new();
    loop {
        text.push(match bytes.next()? {
            b'"' => return Some(String::from_utf8_lossy(&text).into_owned()),
            b'\\' => match bytes.next()? {
                b'n' => b'\n',
                b't' => b'\t',
                b'r' => b'\r',
                b'e' => 0x1b,
                first @ b'0'..=b'3' => {
                    let digits = std::iter::from_fn(|| bytes.next_if(|byte| matches!(byte, b'0'..=b'7'))).take(2);
                    digits.fold(first - b'0', |byte, digit| byte * 8 + (digit - b'0'))
                }
                other => other,
            },
            other => other,
        });
    }
}

/// The command that does what a person's would at gdb's own prompt.
pub fn console(command: &str) -> String {
    let escaped = |byte: u8| match byte {
        b'"' | b'\\' => format!("\\{}", byte as char),
        b' '..=b'~' => (byte as char).into(),
        _ => format!("\\{byte:03o}"),
    };
    format!("-interpreter-exec console \"{}\"", command.bytes().map(escaped).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_nest() {
        let line = parse(r#"12^done,stack=[frame={func="f",args=[]},frame={func="a\"],b"}],ids=["1","2"]"#);
        let Line::Result { token: Some(12), class, fields } = line else { panic!("{line:?}") };
        let functions: Vec<_> =
            fields.get("stack").unwrap().members().map(|frame| frame.1.text("func").unwrap()).collect();
        assert_eq!((class.as_str(), functions), ("done", vec!["f", "a\"],b"]));
        assert_eq!(fields.get("ids").unwrap().members().count(), 2);
    }

    #[test]
    fn quoted_text_reads_back() {
        let text = "print \"é\\n\"\t\n-gdb-exit";
        let command = console(text);
        assert!(!command.contains('\n'));
        assert_eq!(parse(&command.replace("-interpreter-exec console ", "~")), Line::Text(text.into()));
    }

    #[test]
    fn other_lines_are_text() {
        for line in ["", "42", "é", "hello, world", "~\"open", "^done,a={", &format!("*x,a={}", "[".repeat(100_000))] {
            assert_eq!(parse(line), Line::Text(format!("{line}\n")));
        }
    }
}

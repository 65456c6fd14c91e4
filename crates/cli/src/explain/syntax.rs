//! Reads an expression into terms that remember their place, so that an error can point at it.

use std::ops::Range;

/// Terms are built, used and dropped by recursion.
const DEEPEST: usize = 200;

pub struct Term<'a> {
    pub place: Range<usize>,
    pub form: Form<'a>,
}

pub enum Form<'a> {
    Number(isize),
    List(Vec<Term<'a>>),
    /// A name, with any arguments.
    Call(&'a str, Vec<Term<'a>>),
}

/// What is wrong, and at which bytes of the expression.
pub struct Fault {
    pub place: Range<usize>,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Fault>;

impl Fault {
    /// The message, and under it the place with some of what surrounds it.
    pub fn shown_in(&self, text: &str) -> String {
        const AROUND: usize = 40;
        let plain = |text: &str| text.chars().map(|c| if is_space(c) || c.is_control() { ' ' } else { c }).collect();
        let (before, after): (Vec<char>, Vec<char>) =
            (plain(&text[..self.place.start]), plain(&text[self.place.start..]));
        let (skipped, marks) = (before.len().saturating_sub(AROUND), text[self.place.clone()].chars().count());
        let more = |is_cut: bool| if is_cut { "..." } else { "" };
        let before = more(skipped > 0).to_owned() + &String::from_iter(&before[skipped..]);
        let after = String::from_iter(after.iter().take(AROUND)) + more(after.len() > AROUND);
        let (indent, marks) = (" ".repeat(before.chars().count()), "^".repeat(marks.clamp(1, AROUND)));
        format!("{}\n  {before}{after}\n  {indent}{marks}", self.message)
    }
}

fn is_space(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

pub fn parse(text: &str) -> Result<Term<'_>> {
    let mut parser = Parser { text, at: 0 };
    let term = parser.term(0)?;
    parser.take(';');
    if parser.peek().is_some() { Err(parser.expected("the end")) } else { Ok(term) }
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Parser<'a> {
    fn run(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = &self.text[self.at..];
        let run = &rest[..rest.find(|c| !wanted(c)).unwrap_or(rest.len())];
        self.at += run.len();
        run
    }

    fn word(&mut self) -> &'a str {
        self.run(|c| c.is_ascii_alphanumeric() || c == '_' || c == '.')
    }

    fn peek(&mut self) -> Option<char> {
        self.run(is_space);
        self.text[self.at..].chars().next()
    }

    /// Leaves the position where it was if something else comes, so that a term's place has no spaces at its end.
    fn take(&mut self, wanted: char) -> bool {
        let before = self.at;
        let found = self.peek() == Some(wanted);
        self.at = if found { self.at + 1 } else { before };
        found
    }

    fn expected(&mut self, what: &str) -> Fault {
        let next = self.peek();
        let found = next.map_or("the end".into(), |c| format!("{c:?}"));
        Fault {
            place: self.at..self.at + next.map_or(0, char::len_utf8),
            message: format!("expected {what}, and found {found}"),
        }
    }

    fn term(&mut self, depth: usize) -> Result<Term<'a>> {
        let (next, start) = (self.peek(), self.at);
        let form = match next {
            _ if depth > DEEPEST => {
                return Err(Fault { place: start..start, message: format!("this is nested more than {DEEPEST} deep") });
            }
            Some('0'..='9' | '-') => Form::Number(self.product()?),
            Some(c) if c.is_ascii_alphabetic() => {
                let name = self.word();
                Form::Call(name, if self.take('(') { self.terms(')', depth)? } else { Vec::new() })
            }
            _ if self.take('[') => Form::List(self.terms(']', depth)?),
            _ if self.take('{') => Form::List(self.terms('}', depth)?),
            _ => return Err(self.expected("a type, a number or a list")),
        };
        Ok(Term { place: start..self.at, form })
    }

    fn terms(&mut self, close: char, depth: usize) -> Result<Vec<Term<'a>>> {
        let mut terms = Vec::new();
        while !self.take(close) {
            terms.push(self.term(depth + 1)?);
            if !self.take(',') && self.peek() != Some(close) {
                return Err(self.expected(&format!("',' or {close:?}")));
            }
        }
        Ok(terms)
    }

    fn product(&mut self) -> Result<isize> {
        let (start, mut product) = (self.at, 1isize);
        loop {
            let sign = if self.take('-') { -1 } else { 1 };
            if !self.peek().is_some_and(|c| c.is_ascii_digit()) {
                return Err(self.expected("a number"));
            }
            let digits = self.word().replace('_', "");
            let fault = |message: &str| Fault { place: start..self.at, message: message.into() };
            if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
                return Err(fault("this is not a whole number in decimal"));
            }
            let next = digits.parse().ok().and_then(|factor: isize| product.checked_mul(sign * factor));
            product = next.ok_or_else(|| fault("this number does not fit 64 bits"))?;
            if !self.take('*') {
                return Ok(product);
            }
        }
    }
}

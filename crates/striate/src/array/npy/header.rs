//! The header of a `.npy` file: a magic string, a version, a length, and a Python dictionary.

use std::io::Read;

const MAGIC: &[u8] = b"\x93NUMPY";
/// The data begins at a multiple of this.
const ALIGNMENT: usize = 64;
/// No header of an array of numbers comes near this length.
const LONGEST: usize = 1 << 20;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Header {
    /// The type of the elements, such as `<f8`.
    pub descr: String,
    pub fortran_order: bool,
    pub shape: Vec<usize>,
}

impl Header {
    pub fn to_bytes(&self) -> Vec<u8> {
        let lens: Vec<String> = self.shape.iter().map(ToString::to_string).collect();
        let (comma, order) =
            (if lens.len() == 1 { "," } else { "" }, if self.fortran_order { "True" } else { "False" });
        let text =
            format!("{{'descr': '{}', 'fortran_order': {order}, 'shape': ({}{comma}), }}", self.descr, lens.join(", "));
        let (version, width) = if text.len() + ALIGNMENT <= u16::MAX.into() { (1, 2) } else { (2, 4) };
        let start = MAGIC.len() + 2 + width;
        let len = (start + text.len() + 1).next_multiple_of(ALIGNMENT) - start;
        [MAGIC, &[version, 0], &len.to_le_bytes()[..width], text.as_bytes(), &vec![b' '; len - 1 - text.len()], b"\n"]
            .concat()
    }

    /// Reads a header, and says how many bytes it has.
    pub fn read(mut file: impl Read) -> Result<(Self, usize), String> {
        let mut read = |bytes: &mut [u8]| {
            file.read_exact(bytes).map_err(|cause| match cause.kind() {
                std::io::ErrorKind::UnexpectedEof => "it ends before a .npy header would".to_string(),
                _ => cause.to_string(),
            })
        };
        let (mut start, mut len) = ([0; 8], [0; 4]);
        read(&mut start)?;
        let width = match start.strip_prefix(MAGIC) {
            Some([1, _]) => 2,
            Some([2 | 3, _]) => 4,
            Some(version) => return Err(format!("version {} of the .npy format is not supported", version[0])),
            None if start.starts_with(b"PK") => return Err("it is a zip archive, such as .npz; unpack it first".into()),
            None => return Err("it does not begin as a .npy file does".into()),
        };
        read(&mut len[..width])?;
        let len = u32::from_le_bytes(len) as usize;
        if len > LONGEST {
            return Err(format!("its header claims {len} bytes"));
        }
        let mut text = vec![0; len];
        read(&mut text)?;
        Ok((Parser(&String::from_utf8_lossy(&text)).dictionary()?, start.len() + width + len))
    }
}

/// The text that is left to read.
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.0 = self.0.trim_start();
        self.0.strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn unexpected(&self, wanted: &str) -> String {
        format!("its header has {:?} where {wanted} should be", self.0.trim().chars().take(20).collect::<String>())
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.eat(token) { Ok(()) } else { Err(self.unexpected(&format!("`{token}`"))) }
    }

    fn string(&mut self) -> Result<&'a str, String> {
        let quote = ["'", "\"", "u'", "u\""].into_iter().find(|quote| self.eat(quote));
        let parts = quote.and_then(|quote| self.0.split_once(&quote[quote.len() - 1..]));
        let (string, rest) = parts.ok_or_else(|| self.unexpected("a string"))?;
        self.0 = rest;
        Ok(string)
    }

    fn length(&mut self) -> Result<usize, String> {
        let text = self.0.trim_start();
        let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let length = digits.parse().map_err(|_| self.unexpected("a length"))?;
        // Python 2 marked long integers.
        self.0 = rest.strip_prefix('L').unwrap_or(rest);
        Ok(length)
    }

    /// Items with commas between them, and perhaps after the last.
    fn list(
        &mut self,
        [open, close]: [&str; 2],
        mut item: impl FnMut(&mut Self) -> Result<(), String>,
    ) -> Result<(), String> {
        self.expect(open)?;
        while !self.eat(close) {
            item(self)?;
            if !self.eat(",") {
                return self.expect(close);
            }
        }
        Ok(())
    }

    fn dictionary(mut self) -> Result<Header, String> {
        let (mut descr, mut fortran_order, mut shape) = (None, None, None);
        self.list(["{", "}"], |text| {
            let key = text.string()?;
            text.expect(":")?;
            match key {
                "descr" if text.eat("[") => return Err("it holds records, and only numbers can be loaded".into()),
                "descr" => descr = Some(text.string()?.to_string()),
                "fortran_order" if text.eat("True") => fortran_order = Some(true),
                "fortran_order" => fortran_order = Some(text.expect("False").map(|()| false)?),
                "shape" => {
                    let shape = shape.insert(Vec::new());
                    text.list(["(", ")"], |text| text.length().map(|len| shape.push(len)))?;
                }
                _ => return Err(format!("its header has the unknown key {key:?}")),
            }
            Ok(())
        })?;
        let lacks = |key| format!("its header lacks {key:?}");
        Ok(Header {
            descr: descr.ok_or_else(|| lacks("descr"))?,
            fortran_order: fortran_order.ok_or_else(|| lacks("fortran_order"))?,
            shape: shape.ok_or_else(|| lacks("shape"))?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Header, String> {
        Parser(text).dictionary()
    }

    #[test]
    fn a_header_reads_back_and_ends_on_a_boundary() {
        for shape in [vec![], vec![7], vec![0, 3, 1 << 40], vec![1; 30_000]] {
            let header = Header { descr: "<c16".into(), fortran_order: shape.len() == 1, shape };
            let bytes = header.to_bytes();
            assert!(bytes.len().is_multiple_of(ALIGNMENT) && bytes.ends_with(b"\n"));
            assert_eq!(Header::read(&bytes[..]), Ok((header, bytes.len())));
        }
    }

    #[test]
    fn any_spelling_of_the_dictionary_is_read() {
        let expected = Header { descr: "<f8".into(), fortran_order: true, shape: vec![2, 3] };
        for text in [
            "{'descr':'<f8','fortran_order':True,'shape':(2,3)}",
            " {\r\n\t\"shape\" : ( 2L , 3L , ) ,\r\n u'fortran_order': True, \"descr\": \"<f8\", }  \r\n",
        ] {
            assert_eq!(parse(text).as_ref(), Ok(&expected));
        }
    }

    #[test]
    fn a_damaged_header_is_refused_with_its_cause() {
        let cause = |text| parse(text).unwrap_err();
        assert!(cause("{'descr': '<f8', 'shape': (2,)}").contains("lacks \"fortran_order\""));
        assert!(cause("{'shape': (-2,)}").contains("\"-2,)}\" where a length"));
        assert!(cause("{'shape': (99999999999999999999,)}").contains("a length"));
        assert!(cause("{'descr': [('a', '<f8')]}").contains("records"));
        let bytes = Header { descr: "|u1".into(), fortran_order: false, shape: vec![1] }.to_bytes();
        assert!((0..bytes.len()).all(|len| Header::read(&bytes[..len]).unwrap_err().contains("ends before")));
    }
}

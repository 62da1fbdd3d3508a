//! Certificates to trust, from a file or from a setting's own text.

use base64::{Engine, engine::general_purpose::STANDARD};
use rustls::RootCertStore;

use super::{Settings, source::Setting};
use crate::error::Result;

const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

/// As regular PEM, which is all that the libraries read.
pub(super) fn read(settings: &Settings, file: &'static str, inline: &'static str) -> Result<Option<Vec<u8>>> {
    let (file, inline) = (settings.get(file, "ca.pem"), settings.get(inline, "\"$(cat ca.pem)\""));
    let (setting, content) = match (file.parse_with(read_file)?, inline.text) {
        (Some(_), Some(_)) => return Err(inline.wrong("give the certificates as a file or as text, not both")),
        (Some(content), None) => (file, content),
        (None, Some(text)) => (inline, text.into()),
        (None, None) => return Ok(None),
    };
    as_pem(&content, setting).map(|pem| Some(pem.into()))
}

fn read_file(path: &str) -> Result<Vec<u8>, String> {
    if path.contains("-----BEGIN") {
        return Err("it takes a path; give text in the setting that ends in _PEM".into());
    }
    std::fs::read(path).map_err(|cause| format!("cannot read {path}: {}", cause.kind()))
}

fn as_pem(content: &[u8], setting: Setting) -> Result<String> {
    let is_certificate = |der: &[u8]| RootCertStore::empty().add(der.into()).is_ok();
    let block = |der: &[u8]| format!("{BEGIN}\n{}\n{END}\n", STANDARD.encode(der));
    if is_certificate(content) {
        return Ok(block(content));
    }
    // Consoles and env files turn line breaks into spaces, or into a backslash and a letter.
    let text = String::from_utf8_lossy(content).replace("\\n", " ").replace("\\r", " ");
    if !text.contains(BEGIN) {
        return Err(setting.wrong(match text.contains("PRIVATE KEY") {
            true => "it holds a private key, and no certificate",
            false => "expected certificates in PEM, which start with -----BEGIN CERTIFICATE-----",
        }));
    }
    let rewrite = |(index, rest): (usize, &str)| {
        let der =
            rest.split_once(END).and_then(|(body, _)| STANDARD.decode(body.replace(char::is_whitespace, "")).ok());
        let der = der.filter(|der| is_certificate(der));
        der.map(|der| block(&der)).ok_or_else(|| setting.wrong(format!("certificate {index} is cut short or damaged")))
    };
    text.split(BEGIN).enumerate().skip(1).map(rewrite).collect()
}

//! A flag's value of the form KEY=VALUE.

pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.trim().into(), value.into())).ok_or("write it as KEY=VALUE")
}

//! Text from a server, a pod or another caller, made safe for a terminal.

/// One line that cannot move the cursor, set a colour or turn the text around.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if steers(c) { ' ' } else { c }).collect()
}

/// Whether a terminal obeys the character: a control character, or one that sets the direction of writing.
pub fn steers(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_ends_become_spaces_and_other_scripts_stay() {
        assert_eq!(printable("a\x1b[2Jb\u{9b}1m\r\nc\u{202e}d\x07"), "a [2Jb 1m  c d ");
        assert_eq!(printable("naïve 沙箱 …"), "naïve 沙箱 …");
    }
}

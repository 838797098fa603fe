use super::*;

#[test]
fn the_same_calls_read_the_same_however_they_were_saved() {
    for text in [
        "0\n1.5\n61\n",
        "\u{feff}0\r\n1.5\r\n\r\n 61 ",
        "0\r1.5\r61\r",
        "# from the log\nseconds\n61\n\"1.5\"  # retried\n0e0\n",
        "Calls, by time\n-1\n.5\n60",
        "1767225600.1\n1767225601.6\n1767225661.1\n",
        "2026-01-01T00:00:00Z\n2026-01-01t02:00:01.5+02:00\n2025-12-31T20:31:01-03:30\n",
        "2026-01-01 00:00:00\n2026-01-01 00:00:01.5000000+00\n2026-01-01 01:01:01 +0100\n",
        "Calls of May,,\nid,who,Timestamp\n7,\"a,b\",0\n,,\n8,c,1.5\n9,d,61\n",
        "\ttime\n0\t10\n\t11.5\n2\t71\n",
    ] {
        assert_eq!(parse_trace(text), Ok(vec![0.0, 1.5, 61.0]), "{text:?}");
    }
}

#[test]
fn what_cannot_be_read_is_refused_with_its_line() {
    for (text, refusal) in [
        ("1\n\nsoon\n", "line 3: \"soon\" is not a time"),
        ("1\nNaN\n", "line 2: \"NaN\" is not a time"),
        ("seconds\n1,5\n", "line 2: \"1,5\" is not one time"),
        ("time,who\n\"1,5\",a\n", "line 2: \"1,5\" is not one time"),
        ("id,when\n1,5\n", "line 1: there are several columns"),
        ("1767225600000\n", "line 1: \"1767225600000\" is too large for seconds"),
        ("5\n1767225600\n", "line 2: \"1767225600\" is more than 366 days"),
        ("2026-02-30T00:00:00Z\n", "line 1: \"2026-02-30T00:00:00Z\" is not a time"),
        ("2026-01-01T00:00:00+é1\n", "line 1: \"2026-01-01T00:00:00+é1\" is not a time"),
        ("time\n# none\n", "there are no calls"),
    ] {
        let error = parse_trace(text).unwrap_err();
        assert!(error.starts_with(refusal), "{text:?}: {error}");
    }
}

#[test]
fn too_many_calls_are_refused() {
    let error = parse_trace(&"1\n".repeat(MOST_CALLS + 1)).unwrap_err();
    assert!(error.starts_with("line 1000001: there are more than 1000000 calls"), "{error}");
}

//! The first label of a preview's host, which holds all that there is to know of the preview.

use std::time::{Duration, SystemTime};

use data_encoding::BASE32_DNSSEC;
use uuid::Uuid;
use warmpod_client::Lease;
use warmpod_proxy::mac;

const PURPOSE: &str = "preview";
/// Of its text. DNS allows 63.
pub const LENGTH: usize = 61;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Label {
    pub lease: Uuid,
    pub port: u16,
    /// In Unix seconds.
    expiry: u32,
    signature: [u8; mac::LENGTH],
}

fn terms(port: u16, expiry: u32) -> Vec<u8> {
    [&port.to_be_bytes()[..], &expiry.to_be_bytes()].concat()
}

impl Label {
    /// The expiry is rounded up to a second. `None`: the lease has no agent token.
    pub fn sign(lease: &Lease, port: u16, expires_at: SystemTime) -> Option<Label> {
        let since_epoch = expires_at.duration_since(SystemTime::UNIX_EPOCH).ok()?;
        let expiry = u32::try_from(since_epoch.as_nanos().div_ceil(1_000_000_000)).ok()?;
        let signature = mac::sign(lease, PURPOSE, &terms(port, expiry))?;
        Some(Label { lease: lease.id.parse().ok()?, port, expiry, signature })
    }

    /// Nothing in the result is to be trusted before [`Label::opens`].
    pub fn parse(text: &str) -> Option<Label> {
        let bytes = BASE32_DNSSEC.decode(text.as_bytes()).ok()?;
        let (lease, rest) = bytes.split_first_chunk()?;
        let (port, rest) = rest.split_first_chunk()?;
        let (expiry, signature) = rest.split_first_chunk()?;
        Some(Label {
            lease: Uuid::from_bytes(*lease),
            port: u16::from_be_bytes(*port),
            expiry: u32::from_be_bytes(*expiry),
            signature: signature.try_into().ok()?,
        })
    }

    pub fn text(&self) -> String {
        BASE32_DNSSEC
            .encode(&[&self.lease.as_bytes()[..], &terms(self.port, self.expiry), &self.signature].concat())
    }

    pub fn opens(&self, lease: &Lease) -> bool {
        lease.id.parse() == Ok(self.lease)
            && mac::verify(lease, PURPOSE, &terms(self.port, self.expiry), &self.signature)
    }

    pub fn expires_at(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(self.expiry.into())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn signed() -> impl Strategy<Value = (Lease, Label)> {
        (any::<u128>(), "[a-z]{20}", any::<u16>(), any::<u32>()).prop_map(
            |(id, agent_token, port, expiry)| {
                let lease = Lease { id: Uuid::from_u128(id).to_string(), agent_token, ..Lease::default() };
                let label =
                    Label::sign(&lease, port, SystemTime::UNIX_EPOCH + Duration::from_secs(expiry.into()));
                (lease, label.unwrap())
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_label_fits_dns_and_is_read_back_in_either_case((lease, label) in signed()) {
            let text = label.text();
            prop_assert_eq!(text.len(), LENGTH);
            prop_assert!(text.bytes().all(|byte| byte.is_ascii_digit() || byte.is_ascii_lowercase()));
            prop_assert_eq!(Label::parse(&text), Some(label));
            prop_assert_eq!(Label::parse(&text.to_uppercase()), Some(label));
            prop_assert!(label.opens(&lease));
        }

        #[test]
        fn a_label_with_any_character_changed_opens_nothing((lease, label) in signed(), other in "[0-9a-z_.=-]{0,2}") {
            for place in 0..LENGTH {
                let mut text = label.text();
                text.replace_range(place..=place, &other);
                let opens = Label::parse(&text).is_some_and(|changed| changed.opens(&lease));
                prop_assert_eq!(opens, text == label.text());
            }
        }

        #[test]
        fn a_label_opens_no_other_lease_and_none_that_has_ended((lease, label) in signed(), (other, _) in signed()) {
            let ended = Lease { agent_token: String::new(), ..lease };
            prop_assert!(!label.opens(&other) && !label.opens(&ended));
        }

        #[test]
        fn only_a_labels_own_text_is_read_as_it(text in "[0-9a-v]{58,64}|.{0,70}") {
            prop_assert!(Label::parse(&text).is_none_or(|label| label.text() == text.to_lowercase()));
        }
    }
}

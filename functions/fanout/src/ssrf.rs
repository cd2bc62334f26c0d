//! SSRF protection for URLs from requests. The resolver validates the addresses that the client then
//! connects to, which prevents DNS rebinding.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use ipnet::{Ipv4Net, Ipv6Net};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

const fn build_ipv4_block(
    first_octet: u8,
    second_octet: u8,
    third_octet: u8,
    prefix_length: u8,
) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(first_octet, second_octet, third_octet, 0), prefix_length)
}

const fn build_ipv6_block(first_segment: u16, second_segment: u16, prefix_length: u8) -> Ipv6Net {
    Ipv6Net::new_assert(
        Ipv6Addr::new(first_segment, second_segment, 0, 0, 0, 0, 0, 0),
        prefix_length,
    )
}

/// IANA's special-purpose blocks, and everything from multicast up.
const SPECIAL_V4: [Ipv4Net; 14] = [
    build_ipv4_block(0, 0, 0, 8),
    build_ipv4_block(10, 0, 0, 8),
    build_ipv4_block(100, 64, 0, 10),
    build_ipv4_block(127, 0, 0, 8),
    build_ipv4_block(169, 254, 0, 16),
    build_ipv4_block(172, 16, 0, 12),
    build_ipv4_block(192, 0, 0, 24),
    build_ipv4_block(192, 0, 2, 24),
    build_ipv4_block(192, 88, 99, 24),
    build_ipv4_block(192, 168, 0, 16),
    build_ipv4_block(198, 18, 0, 15),
    build_ipv4_block(198, 51, 100, 24),
    build_ipv4_block(203, 0, 113, 24),
    build_ipv4_block(224, 0, 0, 3),
];
const GLOBAL_V6: Ipv6Net = build_ipv6_block(0x2000, 0, 3);
/// Teredo and 6to4, which wrap IPv4 addresses, and the blocks for documentation.
const SPECIAL_V6: [Ipv6Net; 4] = [
    build_ipv6_block(0x2001, 0, 23),
    build_ipv6_block(0x2002, 0, 16),
    build_ipv6_block(0x2001, 0xdb8, 32),
    build_ipv6_block(0x3fff, 0, 20),
];
/// A VPC with DNS64 maps every IPv4 address into this block.
const NAT64: Ipv6Net = build_ipv6_block(0x64, 0xff9b, 96);

pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(ip) => !SPECIAL_V4.iter().any(|block| block.contains(&ip)),
        IpAddr::V6(ip) if NAT64.contains(&ip) => {
            is_public(Ipv4Addr::from(ip.to_bits() as u32).into())
        }
        IpAddr::V6(ip) => {
            GLOBAL_V6.contains(&ip) && !SPECIAL_V6.iter().any(|block| block.contains(&ip))
        }
    }
}

/// `localhost` reaches the resolver only if `allow_hosts` lists it with a port, for a local mock.
fn validate_resolved_addresses(
    name: &str,
    addresses: Vec<SocketAddr>,
) -> Result<Vec<SocketAddr>, &'static str> {
    let is_allowed =
        |ip: IpAddr| if name == "localhost" { ip.is_loopback() } else { is_public(ip) };
    let are_all_allowed = addresses.iter().all(|address| is_allowed(address.ip()));
    are_all_allowed.then_some(addresses).ok_or("the host's name resolves to a private address")
}

/// Literal addresses never reach a resolver; the allow-list rejects private ones.
pub struct PublicResolver;

impl Resolve for PublicResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let addresses = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            Ok(Box::new(validate_resolved_addresses(name.as_str(), addresses)?.into_iter())
                as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_address_is_detected_in_every_notation() {
        let private_addresses = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 169.254.1.1 172.31.255.255 192.168.0.1 \
            198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 ::ffff:127.0.0.1 ::10.0.0.1 fe80::1 fd00::1 \
            ff02::1 64:ff9b::a00:1 2002:a00:1:: 2001::1";
        let public_addresses =
            "9.255.255.255 100.128.0.0 172.32.0.0 ::ffff:11.0.0.1 64:ff9b::b00:1 2600::1";
        for (addresses, is_accepted) in [(private_addresses, false), (public_addresses, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), is_accepted, "{address}");
            }
        }
    }

    #[test]
    fn name_with_any_private_address_is_rejected() {
        let is_accepted = |name, addresses: &[&str]| {
            validate_resolved_addresses(
                name,
                addresses.iter().map(|address| address.parse().unwrap()).collect(),
            )
            .is_ok()
        };
        assert!(is_accepted("api.example.com", &["11.0.0.1:0"]));
        assert!(!is_accepted("api.example.com", &["11.0.0.1:0", "10.0.0.1:0"]));
        assert!(!is_accepted("api.example.com", &["127.0.0.1:0"]));
        assert!(is_accepted("localhost", &["127.0.0.1:0", "[::1]:0"]));
        assert!(!is_accepted("localhost", &["10.0.0.1:0"]));
    }
}

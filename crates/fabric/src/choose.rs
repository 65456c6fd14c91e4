//! Picks a provider and an interface from those that libfabric offers.

use std::ffi::OsString;
use std::ptr::{null, null_mut};

use crate::frame::{LONGEST_FRAME, SOCKET_PIECE};
use crate::library::{Library, text};
use crate::{Error, Result, sys};

/// What steers the choice, beside libfabric's own `FI_PROVIDER`.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The library's file, or empty for the system's.
    pub library: OsString,
    /// The name of an interface or an adapter, or empty for the best.
    pub interface: String,
    /// All peers are on this host.
    pub loopback: bool,
    /// How many peers there may be.
    pub peers: usize,
    /// The caller will be told of peers that die, so a broken connection need not be a fault.
    pub hears_of_deaths: bool,
}

/// One way to open an endpoint.
#[derive(Clone, Debug, Default)]
pub(crate) struct Offer {
    pub provider: String,
    pub domain: String,
    network: String,
    ipv6: bool,
}

/// Providers that use the kernel's sockets, best first. `net` is 1.17's name for what later releases call `tcp`.
const SOCKETS: [&str; 6] = ["net", "tcp", "tcp;ofi_rxm", "net;ofi_rxm", "sockets", "udp;ofi_rxd"];
/// Bridges to a host's own containers and guests, which lead to no other host.
const INWARD: [&str; 5] = ["docker", "virbr", "br-", "cni", "podman"];

impl Offer {
    fn socket_rank(&self) -> Option<usize> {
        SOCKETS.iter().position(|&name| name == self.provider)
    }

    /// The size of the pieces of a read. Over sockets, pieces that fill two of the kernel's largest packets are twice as
    /// fast as long ones. Elsewhere a longer one would hold up other traffic on its connection.
    pub fn read_piece(&self) -> usize {
        if self.socket_rank().is_some() { SOCKET_PIECE } else { 4 << 20 }
    }

    /// Refuses a provider that is known to deliver wrong bytes in this release of libfabric.
    fn check_sound(&self, (major, minor): (u32, u32)) -> Result {
        // Under load its completion queue overflows, and transfers then end without an error but with holes.
        if self.provider.starts_with("udp") && (major, minor) < (2, 4) {
            return Err(Error(format!(
                "the udp provider of libfabric {major}.{minor} corrupts data under load; unset FI_PROVIDER to use \
                 TCP, or install libfabric 2.4 or later"
            )));
        }
        Ok(())
    }

    /// Lower is better. Without an adapter, other providers only imitate one.
    fn demerits(&self, wants_adapter: bool) -> impl Ord + use<> {
        let inward = INWARD.iter().any(|start| self.domain.starts_with(start)) || self.network.starts_with("fe80");
        (self.socket_rank().is_some() == wants_adapter, self.domain == "lo", inward, self.socket_rank(), self.ipv6)
    }
}

fn best(offers: &[Offer], interface: &str, wants_adapter: bool) -> Result<usize> {
    let fitting = offers.iter().enumerate().filter(|(_, offer)| interface.is_empty() || offer.domain == interface);
    fitting.min_by_key(|(_, offer)| offer.demerits(wants_adapter)).map(|(index, _)| index).ok_or_else(|| {
        let mut names: Vec<_> = offers.iter().map(|offer| offer.domain.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        Error(match names.is_empty() {
            true => "libfabric has no provider of reliable messages here; see FI_PROVIDER and `fi_info`".into(),
            false => format!("libfabric has no interface {interface:?} on this host, only {}", names.join(", ")),
        })
    })
}

/// The name of a fast adapter in this host, if there is one.
fn adapter() -> Option<String> {
    let mut all = ["/sys/class/infiniband", "/sys/class/cxi"].into_iter().flat_map(std::fs::read_dir).flatten();
    Some(all.next()?.ok()?.file_name().to_string_lossy().into_owned())
}

fn fallback_warning(offer: &Offer, adapter: Option<String>) -> Option<String> {
    let Offer { provider, domain, .. } = offer;
    adapter.filter(|_| offer.socket_rank().is_some()).map(|adapter| {
        format!(
            "using sockets ({provider} on {domain}) although this host has the faster adapter {adapter}; install a \
             libfabric with a provider for it, or set STRIATE_INTERFACE={domain} to accept this"
        )
    })
}

/// The provider and interface to use.
pub(crate) struct Choice {
    /// Lives as long as the process.
    pub info: *mut sys::Info,
    pub offer: Offer,
    pub warning: Option<String>,
}

/// The list of ways that have the capabilities `caps`, for the caller to free.
fn ask(library: &Library, caps: u64, loopback: bool) -> *mut sys::Info {
    let mut list = null_mut();
    // SAFETY: a copy of nothing is zeroed, with all its attributes allocated.
    unsafe {
        let Some(hints) = (library.dupinfo)(null()).as_mut() else { return list };
        hints.caps = caps | sys::MSG | sys::SEND | sys::RECV | sys::LOCAL_COMM | sys::REMOTE_COMM;
        hints.mode = sys::CONTEXT | sys::CONTEXT2;
        ((*hints.ep).kind, (*hints.ep).max_msg_size) = (sys::EP_RDM, LONGEST_FRAME);
        let domain = &mut *hints.domain;
        (domain.threading, domain.resource_mgmt) = (sys::THREAD_DOMAIN, sys::RM_ENABLED);
        (domain.control_progress, domain.data_progress) = (sys::PROGRESS_MANUAL, sys::PROGRESS_MANUAL);
        domain.mr_mode = sys::MR_LOCAL | sys::MR_VIRT_ADDR | sys::MR_ALLOCATED | sys::MR_PROV_KEY | sys::MR_ENDPOINT;
        let (node, flags) = if loopback { (c"127.0.0.1".as_ptr(), sys::SOURCE) } else { (null(), 0) };
        (library.getinfo)(sys::API, node, null(), flags, hints, &raw mut list);
        (library.freeinfo)(hints);
    }
    list
}

pub(crate) fn choose(library: &Library, options: &Options) -> Result<Choice> {
    let loopback = options.loopback && options.interface.is_empty();
    let mut list = ask(library, sys::RMA | sys::READ | sys::REMOTE_READ, loopback);
    if list.is_null() {
        list = ask(library, 0, loopback);
    }
    let adapter = adapter().filter(|_| !loopback);
    // SAFETY: the list is libfabric's, each of whose entries has all its attributes. It is freed after the last use.
    unsafe {
        let infos: Vec<_> = std::iter::successors(list.as_ref(), |info| info.next.as_ref()).collect();
        let describe = |info: &&sys::Info| Offer {
            provider: text((*info.fabric).prov_name),
            domain: text((*info.domain).name),
            network: text((*info.fabric).name),
            ipv6: info.addr_format == sys::SOCKADDR_IN6,
        };
        let offers: Vec<_> = infos.iter().map(describe).collect();
        let chosen = best(&offers, &options.interface, adapter.is_some()).and_then(|index| {
            offers[index].check_sound(library.release)?;
            let unasked = options.interface.is_empty() && std::env::var_os("FI_PROVIDER").is_none();
            let warning = fallback_warning(&offers[index], adapter.filter(|_| unasked));
            Ok(Choice { info: (library.dupinfo)(infos[index]), offer: offers[index].clone(), warning })
        });
        (library.freeinfo)(list);
        chosen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offers() -> Vec<Offer> {
        let listed = [
            ("psm3", "eth0"),
            ("tcp;ofi_rxm", "eth0"),
            ("net", "lo"),
            ("net", "docker0"),
            ("net", "eth0"),
            ("net", "eth1"),
        ];
        listed
            .map(|(provider, domain)| Offer { provider: provider.into(), domain: domain.into(), ..Offer::default() })
            .into()
    }

    #[test]
    fn the_choice_is_an_adapter_or_else_plain_tcp_on_an_outward_interface() {
        assert_eq!(best(&offers(), "", false).unwrap(), 4);
        assert_eq!(best(&offers(), "", true).unwrap(), 0);
        assert_eq!(best(&offers(), "eth1", true).unwrap(), 5);
        assert!(best(&offers(), "ib7", false).unwrap_err().to_string().ends_with("only docker0, eth0, eth1, lo"));
    }

    #[test]
    fn udp_is_refused_in_the_releases_that_corrupt_its_data() {
        let udp = Offer { provider: "udp;ofi_rxd".into(), ..Offer::default() };
        assert_eq!(
            [(1, 17), (2, 3), (2, 4), (3, 0)].map(|release| udp.check_sound(release).is_ok()),
            [false, false, true, true]
        );
        assert!(offers().iter().all(|offer| offer.check_sound((1, 17)).is_ok()));
    }

    #[test]
    fn only_sockets_beside_an_adapter_get_a_warning() {
        assert!(fallback_warning(&offers()[4], Some("mlx5_0".into())).unwrap().contains("mlx5_0"));
        assert_eq!(fallback_warning(&offers()[0], Some("mlx5_0".into())), None);
        assert_eq!(fallback_warning(&offers()[4], None), None);
    }
}

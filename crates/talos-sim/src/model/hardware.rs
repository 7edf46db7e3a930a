//! What a machine is made of.

use super::random::Random;

#[derive(Clone)]
pub(crate) struct Hardware {
    pub(crate) uuid: String,
    pub(crate) serial: String,
    pub(crate) mac: [u8; 6],
    pub(crate) disks: Vec<Disk>,
}

#[derive(Clone, Default)]
pub(crate) struct Disk {
    pub(crate) name: &'static str,
    pub(crate) size: u64,
    pub(crate) model: &'static str,
    pub(crate) modalias: &'static str,
    pub(crate) transport: &'static str,
    pub(crate) serial: String,
    pub(crate) wwid: String,
    pub(crate) bus_path: String,
    pub(crate) symlinks: Vec<String>,
    pub(crate) rotational: bool,
    /// The boot medium, which is read-only.
    pub(crate) cdrom: bool,
    pub(crate) holds_iso: bool,
}

impl Hardware {
    pub(crate) const LINK_DRIVER: &str = "virtio_net";
    pub(crate) const LINK_BUS_PATH: &str = "0000:00:03.0";

    pub(super) fn new(random: &mut Random) -> Self {
        let [a, b, c, d, e, ..] = random.number().to_be_bytes();
        let cdrom = Disk {
            name: "sr0",
            size: 314_572_800,
            model: "SIM DVD-ROM",
            modalias: "scsi:t-0x05",
            transport: "sata",
            bus_path: bus_path(2),
            cdrom: true,
            holds_iso: true,
            ..Disk::default()
        };
        Self {
            uuid: random.uuid(),
            serial: format!("SIM{}", random.base36(9).to_uppercase()),
            mac: [0x02, a, b, c, d, e],
            disks: vec![Disk::fixed("sda", 0, 64, false, random), Disk::fixed("sdb", 1, 500, true, random), cdrom],
        }
    }

    pub(super) fn plug_in_stick(&mut self, random: &mut Random) {
        self.disks.retain(|disk| disk.name != "sdc");
        self.disks.push(Disk { transport: "usb", holds_iso: true, ..Disk::fixed("sdc", 3, 16, false, random) });
    }

    pub(crate) fn mac_text(&self) -> String {
        self.mac.map(|byte| format!("{byte:02x}")).join(":")
    }
}

impl Disk {
    fn fixed(name: &'static str, port: u8, gigabytes: u64, rotational: bool, random: &mut Random) -> Self {
        let serial = format!("D{}", random.base36(11).to_uppercase());
        let world_wide_name = format!("5{:015x}", random.number() >> 4);
        let model = if rotational { "SIM HDD" } else { "SIM SSD" };
        Self {
            name,
            size: gigabytes * 1_000_000_000,
            model,
            modalias: "scsi:t-0x00",
            transport: "sata",
            wwid: format!("naa.{world_wide_name}"),
            bus_path: bus_path(port),
            symlinks: vec![
                format!("/dev/disk/by-id/ata-{}_{serial}", model.replace(' ', "_")),
                format!("/dev/disk/by-id/wwn-0x{world_wide_name}"),
                format!("/dev/disk/by-path/pci-0000:00:1f.2-ata-{}", port + 1),
            ],
            serial,
            rotational,
            cdrom: false,
            holds_iso: false,
        }
    }

    pub(crate) fn path(&self) -> String {
        format!("/dev/{}", self.name)
    }
}

fn bus_path(port: u8) -> String {
    format!("/pci0000:00/0000:00:1f.2/ata{}/host{port}/target{port}:0:0/{port}:0:0:0", port + 1)
}

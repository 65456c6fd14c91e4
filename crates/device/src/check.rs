//! Holds a launch to the limits of its device and of its compiled kernel. It calls no driver.

use std::fmt;

/// What a device can give to one launch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Compute units, or multiprocessors.
    pub units: usize,
    /// All global memory, in bytes.
    pub memory: usize,
    /// The bytes in one buffer.
    pub allocation: usize,
    /// The work items in a group.
    pub group: usize,
    /// The work items along each side of a group.
    pub group_sides: [usize; 3],
    /// The groups along each side of a launch.
    pub grid_sides: [usize; 3],
    /// The registers of a group, where the driver tells.
    pub registers: Option<usize>,
    /// The private memory of a work item in bytes, where the driver tells.
    pub private_bytes: Option<usize>,
    /// The local (in CUDA, shared) memory of a group, in bytes.
    pub local_bytes: usize,
    /// The bytes in a constant buffer.
    pub constant_bytes: usize,
    /// The arguments in constant memory.
    pub constant_arguments: usize,
    /// The bytes of all arguments.
    pub argument_bytes: usize,
    /// The images that a kernel reads.
    pub read_images: usize,
    /// The images that it writes.
    pub write_images: usize,
    /// Its samplers.
    pub samplers: usize,
}

/// What a compiled kernel needs whatever its launch, and what it allows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Footprint {
    /// Its name.
    pub name: String,
    /// The most work items in a group. Registers and private memory can make it less than the device's.
    pub group: usize,
    /// The only shape of group that it takes, if its source names one.
    pub required_group: Option<[usize; 3]>,
    /// The work items that run in step.
    pub warp: usize,
    /// The registers of a work item, where the driver tells.
    pub registers: Option<usize>,
    /// The private memory of a work item, in bytes.
    pub private_bytes: usize,
    /// The local memory that it declares, or has been given, in bytes.
    pub local_bytes: usize,
    /// The most local memory that it can have in all, if that is not the device's limit.
    pub local_limit: Option<usize>,
    /// The constant memory that it declares, in bytes.
    pub constant_bytes: usize,
    /// Its arguments in constant memory, where the driver tells; and so for the next three.
    pub constant_arguments: usize,
    /// The images that it reads.
    pub read_images: usize,
    /// The images that it writes.
    pub write_images: usize,
    /// Its samplers.
    pub samplers: usize,
}

/// What one launch asks for. A field that is zero asks for nothing; `striate.h` has the same struct.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Launch {
    /// The groups along each side.
    pub groups: [usize; 3],
    /// The work items along each side of a group. Zero counts as one.
    pub group: [usize; 3],
    /// The local memory of a group in bytes, beyond what the kernel has already.
    pub local_bytes: usize,
    /// The bytes in the largest constant buffer.
    pub constant_bytes: usize,
    /// The arguments in constant memory.
    pub constant_arguments: usize,
    /// The bytes of all arguments.
    pub argument_bytes: usize,
    /// The images that are read.
    pub read_images: usize,
    /// The images that are written.
    pub write_images: usize,
    /// The samplers.
    pub samplers: usize,
    /// The bytes in the largest buffer.
    pub allocation_bytes: usize,
}

impl Launch {
    /// So many groups of so many work items, in one dimension.
    pub fn linear(groups: usize, group: usize) -> Self {
        Self { groups: [groups, 1, 1], group: [group, 1, 1], ..Self::default() }
    }
}

/// What a launch can ask too much of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resource {
    /// The work items in a group, or along one of its sides.
    GroupSize,
    /// The groups along one side.
    GridSize,
    /// The work items in a group, as the kernel's registers and private memory limit them.
    Registers,
    /// Private memory.
    PrivateMemory,
    /// Local memory.
    LocalMemory,
    /// Constant memory.
    ConstantMemory,
    /// Arguments in constant memory.
    ConstantArguments,
    /// The bytes of the arguments.
    ArgumentSize,
    /// Images that are read.
    ReadImages,
    /// Images that are written.
    WriteImages,
    /// Samplers.
    Samplers,
    /// The bytes in one buffer.
    Allocation,
}

/// Why a launch would fail. It prints as a sentence with all three numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// What is short.
    pub resource: Resource,
    /// How much was asked for.
    pub asked: usize,
    /// How much there is.
    pub limit: usize,
    /// The same launch, with no more of the resource than fits; `None` if the kernel itself must change.
    pub fits: Option<Launch>,
    text: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Refusal {}

type Verdict = Result<(), Box<Refusal>>;

fn refuse(resource: Resource, (asked, limit): (usize, usize), fits: Option<Launch>, text: String) -> Verdict {
    Err(Box::new(Refusal { resource, asked, limit, fits, text }))
}

fn volume(sides: [usize; 3]) -> usize {
    sides.iter().fold(1, |all, &side| all.saturating_mul(side))
}

fn shape([x, y, z]: [usize; 3]) -> String {
    format!("{x} x {y} x {z}")
}

/// The launch with groups of at most `most` work items, and enough of them for as many items as before.
fn regroup(limits: &Limits, kernel: &Footprint, launch: &Launch, most: usize) -> Launch {
    let mut group: [usize; 3] = std::array::from_fn(|side| launch.group[side].min(limits.group_sides[side]).max(1));
    if group[1..] == [1, 1] && group[0] > most {
        group[0] = if most >= kernel.warp { most - most % kernel.warp.max(1) } else { most }.max(1);
    }
    while volume(group) > most.max(1) {
        let longest = (0..3).max_by_key(|&side| group[side]).expect("there are sides");
        group[longest] /= 2;
    }
    with_group(launch, group)
}

fn with_group(launch: &Launch, group: [usize; 3]) -> Launch {
    let groups = std::array::from_fn(|at| launch.groups[at].saturating_mul(launch.group[at]).div_ceil(group[at]));
    Launch { groups, group, ..*launch }
}

fn check_group(limits: &Limits, kernel: &Footprint, launch: &Launch) -> Verdict {
    let (name, items, asked) = (&kernel.name, volume(launch.group), shape(launch.group));
    if let Some(group) = kernel.required_group.filter(|&group| group != launch.group) {
        let text = format!("`{name}` asks for groups of {asked}, and is compiled for {0}; only {0} fits", shape(group));
        return refuse(Resource::GroupSize, (items, volume(group)), Some(with_group(launch, group)), text);
    }
    let by_registers = limits.registers.zip(kernel.registers).map_or(usize::MAX, |(all, each)| all / each.max(1));
    let by_private = limits.memory / kernel.private_bytes.max(1);
    let by_kernel = kernel.group.min(by_registers);
    let fits = regroup(limits, kernel, launch, limits.group.min(by_kernel).min(by_private));
    let too_many = |resource, numbers, why: String| {
        let text = format!("`{name}` asks for groups of {asked} = {items} work items, and {why}");
        refuse(resource, numbers, Some(fits), format!("{text}; {} fits", shape(fits.group)))
    };
    if items > limits.group {
        too_many(Resource::GroupSize, (items, limits.group), format!("the device allows {}", limits.group))
    } else if let Some(side) = (0..3).find(|&side| launch.group[side] > limits.group_sides[side]) {
        let most = limits.group_sides[side];
        too_many(Resource::GroupSize, (launch.group[side], most), format!("the device allows {most} along side {side}"))
    } else if items > by_kernel {
        let registers = kernel.registers.map_or("its registers".into(), |each| format!("{each} registers"));
        let of = limits.registers.map_or(String::new(), |all| format!(" and {all} registers"));
        let why = format!(
            "with {registers} and {} bytes of private memory for each it is limited to {by_kernel}, where the device \
             allows {} work items{of}",
            kernel.private_bytes, limits.group
        );
        too_many(Resource::Registers, (items, by_kernel), why)
    } else if items > by_private && by_private > 0 {
        let (each, all) = (kernel.private_bytes, limits.memory);
        let why = format!("at {each} bytes of private memory for each that is more than the device's {all} bytes");
        too_many(Resource::PrivateMemory, (items.saturating_mul(each), all), why)
    } else {
        Ok(())
    }
}

fn check_local(limits: &Limits, kernel: &Footprint, launch: &Launch) -> Verdict {
    let (own, given) = (kernel.local_bytes, launch.local_bytes);
    let (asked, limit) = (own.saturating_add(given), kernel.local_limit.unwrap_or(limits.local_bytes));
    if asked <= limit {
        return Ok(());
    }
    let fits = limit.checked_sub(own).map(|room| Launch { local_bytes: room, ..*launch });
    let advice = match fits.map(|fits| (fits.local_bytes, given.div_ceil(volume(launch.group)))) {
        None => format!("the kernel's own must shrink to {limit} bytes to fit"),
        Some((room, each)) if each > room || volume(launch.group) == 1 => format!("{room} bytes at launch fit"),
        Some((room, each)) => format!("{room} bytes at launch fit, or {} work items at {each} bytes each", room / each),
    };
    let text = format!(
        "`{}` asks for {asked} bytes of local memory ({own} its own, {given} at launch), and the device allows {limit}; \
         {advice}",
        kernel.name
    );
    refuse(Resource::LocalMemory, (asked, limit), fits, text)
}

/// Refuses a buffer that is too large for a device.
pub(crate) fn check_allocation(limits: &Limits, len: usize) -> Verdict {
    let limit = limits.allocation;
    if len <= limit {
        return Ok(());
    }
    let parts = len.div_ceil(limit.max(1));
    let text = format!(
        "a buffer of {len} bytes is asked for, and the device allows {limit} in one and {} in all; {limit} bytes fit, \
         so it would take {parts} buffers",
        limits.memory
    );
    refuse(Resource::Allocation, (len, limit), Some(Launch { allocation_bytes: limit, ..Launch::default() }), text)
}

/// Finds the first thing that a launch asks too much of.
pub fn check(limits: &Limits, kernel: &Footprint, launch: &Launch) -> Result<(), Box<Refusal>> {
    let (name, launch) = (&kernel.name, &Launch { group: launch.group.map(|side| side.max(1)), ..*launch });
    // `own` is what the kernel needs whatever the launch says.
    let at_most = |resource, what: &str, own: usize, limit: usize, field: fn(&mut Launch) -> &mut usize| {
        let mut fits = *launch;
        let asked = own.max(std::mem::replace(field(&mut fits), limit));
        if asked <= limit {
            return Ok(());
        }
        let change = if own > limit { ", so the kernel must change" } else { "" };
        let text = format!("`{name}` asks for {asked} {what}, and the device allows {limit}; {limit} fit{change}");
        refuse(resource, (asked, limit), (own <= limit).then_some(fits), text)
    };
    let (private, most) = (kernel.private_bytes, limits.private_bytes.unwrap_or(limits.memory));
    if private > most {
        let text = format!(
            "`{name}` asks for {private} bytes of private memory for each work item, and the device allows {most}; \
             {most} fit, so the kernel must change"
        );
        return refuse(Resource::PrivateMemory, (private, most), None, text);
    }
    check_group(limits, kernel, launch)?;
    let sides: [fn(&mut Launch) -> &mut usize; 3] =
        [|it| &mut it.groups[0], |it| &mut it.groups[1], |it| &mut it.groups[2]];
    for (side, what) in ["groups along side 0", "groups along side 1", "groups along side 2"].iter().enumerate() {
        let most = limits.grid_sides[side].min(usize::MAX / launch.group[side]);
        at_most(Resource::GridSize, what, 0, most, sides[side])?;
    }
    check_local(limits, kernel, launch)?;
    use Resource::*;
    at_most(ConstantMemory, "bytes of constant memory", kernel.constant_bytes, limits.constant_bytes, |it| {
        &mut it.constant_bytes
    })?;
    at_most(ConstantArguments, "constant arguments", kernel.constant_arguments, limits.constant_arguments, |it| {
        &mut it.constant_arguments
    })?;
    at_most(ReadImages, "images to read", kernel.read_images, limits.read_images, |it| &mut it.read_images)?;
    at_most(WriteImages, "images to write", kernel.write_images, limits.write_images, |it| &mut it.write_images)?;
    at_most(Samplers, "samplers", kernel.samplers, limits.samplers, |it| &mut it.samplers)?;
    at_most(ArgumentSize, "bytes of arguments", 0, limits.argument_bytes, |it| &mut it.argument_bytes)?;
    at_most(Allocation, "bytes in one buffer", 0, limits.allocation, |it| &mut it.allocation_bytes)
}

impl fmt::Display for Limits {
    /// A line for each limit that the device has.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "compute units    {}", self.units)?;
        writeln!(f, "memory           {} bytes, at most {} in one buffer", self.memory, self.allocation)?;
        writeln!(f, "work group       {} items, within {}", self.group, shape(self.group_sides))?;
        self.registers.map_or(Ok(()), |registers| writeln!(f, "registers        {registers} for a group"))?;
        self.private_bytes.map_or(Ok(()), |bytes| writeln!(f, "private memory   {bytes} bytes for an item"))?;
        writeln!(f, "local memory     {} bytes for a group", self.local_bytes)?;
        writeln!(f, "constant memory  {} bytes, in {} arguments", self.constant_bytes, self.constant_arguments)?;
        writeln!(f, "arguments        {} bytes", self.argument_bytes)?;
        let Self { read_images, write_images, samplers, .. } = self;
        write!(f, "images           {read_images} to read, {write_images} to write, {samplers} samplers")
    }
}

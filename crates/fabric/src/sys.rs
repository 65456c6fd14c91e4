//! The parts of libfabric's binary interface that are used, as of the symbol version `FABRIC_1.3`.
//!
//! The library allocates all objects and tables, so a struct here may end after the last field that is needed.
#![allow(missing_docs, reason = "the names are those of libfabric's manual")]

use std::ffi::{c_char, c_int, c_void};

/// The oldest release whose interface is assumed.
pub const API: u32 = 1 << 16 | 9;

pub const MSG: u64 = 1 << 1;
pub const RMA: u64 = 1 << 2;
pub const READ: u64 = 1 << 8;
pub const RECV: u64 = 1 << 10;
pub const SEND: u64 = 1 << 11;
pub const REMOTE_READ: u64 = 1 << 12;
pub const LOCAL_COMM: u64 = 1 << 51;
pub const REMOTE_COMM: u64 = 1 << 52;
pub const SOURCE: u64 = 1 << 57;
pub const CONTEXT: u64 = 1 << 59;
pub const CONTEXT2: u64 = 1 << 52;

pub const MR_LOCAL: c_int = 1 << 2;
pub const MR_VIRT_ADDR: c_int = 1 << 4;
pub const MR_ALLOCATED: c_int = 1 << 5;
pub const MR_PROV_KEY: c_int = 1 << 6;
pub const MR_ENDPOINT: c_int = 1 << 9;

pub const ADDR_UNSPEC: u64 = u64::MAX;
pub const SOCKADDR_IN6: u32 = 3;
pub const EP_RDM: c_int = 3;
pub const THREAD_DOMAIN: c_int = 3;
pub const PROGRESS_MANUAL: c_int = 2;
pub const RM_ENABLED: c_int = 2;
pub const CQ_FORMAT_MSG: c_int = 2;
pub const WAIT_NONE: c_int = 0;
pub const WAIT_FD: c_int = 3;
pub const GETWAIT: c_int = 5;
pub const ENABLE: c_int = 6;
pub const EAGAIN: isize = libc::EAGAIN as isize;
pub const EAVAIL: isize = 259;

pub type Pointer = *mut c_void;

#[repr(C)]
pub struct Info {
    pub next: *mut Info,
    pub caps: u64,
    pub mode: u64,
    pub addr_format: u32,
    _addresses: [usize; 5],
    pub tx: *mut TxAttr,
    pub rx: *mut RxAttr,
    pub ep: *mut EpAttr,
    pub domain: *mut DomainAttr,
    pub fabric: *mut FabricAttr,
}

#[repr(C)]
pub struct TxAttr {
    _flags: [u64; 5],
    pub inject_size: usize,
    pub size: usize,
}

#[repr(C)]
pub struct RxAttr {
    _flags: [u64; 5],
    _buffered: usize,
    pub size: usize,
}

#[repr(C)]
pub struct EpAttr {
    pub kind: c_int,
    pub protocol: u32,
    _protocol_version: u32,
    pub max_msg_size: usize,
}

#[repr(C)]
pub struct DomainAttr {
    _domain: Pointer,
    pub name: *const c_char,
    pub threading: c_int,
    pub control_progress: c_int,
    pub data_progress: c_int,
    pub resource_mgmt: c_int,
    pub av_type: c_int,
    pub mr_mode: c_int,
    pub mr_key_size: usize,
}

#[repr(C)]
pub struct FabricAttr {
    _fabric: Pointer,
    pub name: *const c_char,
    pub prov_name: *const c_char,
}

/// Any object: what all have, and then what its class adds.
#[repr(C)]
pub struct Fid<Class = ()> {
    _class: usize,
    _context: Pointer,
    pub ops: &'static Ops,
    pub class: Class,
}

#[repr(C)]
pub struct Ops {
    _size: usize,
    pub close: unsafe extern "C" fn(*mut Fid) -> c_int,
    pub bind: unsafe extern "C" fn(*mut Fid, *mut Fid, u64) -> c_int,
    pub control: unsafe extern "C" fn(*mut Fid, c_int, Pointer) -> c_int,
}

pub type Fabric = Fid<&'static FabricOps>;
pub type Domain = Fid<DomainTables>;
pub type Av = Fid<&'static AvOps>;
pub type Cq = Fid<&'static CqOps>;
pub type Ep = Fid<EpTables>;
pub type Mr = Fid<Registration>;

/// Makes an object of another, given some attributes.
type Open<Parent, Attributes, Child> =
    unsafe extern "C" fn(*mut Parent, *mut Attributes, *mut *mut Child, Pointer) -> c_int;

#[repr(C)]
pub struct FabricOps {
    _size: usize,
    pub domain: Open<Fabric, Info, Domain>,
    _others: [usize; 3],
    pub trywait: Option<unsafe extern "C" fn(*mut Fabric, *mut *mut Fid, c_int) -> c_int>,
}

#[repr(C)]
pub struct DomainTables {
    pub ops: &'static DomainOps,
    pub mr: &'static MrOps,
}

#[repr(C)]
pub struct DomainOps {
    _size: usize,
    pub av_open: Open<Domain, AvAttr, Av>,
    pub cq_open: Open<Domain, CqAttr, Cq>,
    pub endpoint: Open<Domain, Info, Ep>,
}

#[repr(C)]
pub struct MrOps {
    _size: usize,
    pub reg: unsafe extern "C" fn(*mut Domain, *const u8, usize, u64, u64, u64, u64, *mut *mut Mr, Pointer) -> c_int,
}

#[repr(C)]
pub struct Registration {
    pub descriptor: Pointer,
    pub key: u64,
}

#[derive(Default)]
#[repr(C)]
pub struct AvAttr {
    pub kind: c_int,
    pub rx_ctx_bits: c_int,
    pub count: usize,
    pub rest: [usize; 4],
}

#[repr(C)]
pub struct AvOps {
    _size: usize,
    pub insert: unsafe extern "C" fn(*mut Av, *const u8, usize, *mut u64, u64, Pointer) -> c_int,
    _insert_by_name: [Pointer; 2],
    pub remove: unsafe extern "C" fn(*mut Av, *mut u64, usize, u64) -> c_int,
}

#[derive(Default)]
#[repr(C)]
pub struct CqAttr {
    pub size: usize,
    pub flags: u64,
    pub format: c_int,
    pub wait_obj: c_int,
    pub rest: [usize; 2],
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct CqEntry {
    pub context: usize,
    pub flags: u64,
    pub len: usize,
}

#[derive(Default)]
#[repr(C)]
pub struct CqError {
    pub entry: CqEntry,
    pub data: [u64; 4],
    pub err: c_int,
    pub prov_errno: c_int,
    pub rest: [usize; 3],
}

#[repr(C)]
pub struct CqOps {
    _size: usize,
    pub read: unsafe extern "C" fn(*mut Cq, *mut CqEntry, usize) -> isize,
    _readfrom: usize,
    pub readerr: unsafe extern "C" fn(*mut Cq, *mut CqError, u64) -> isize,
}

#[repr(C)]
pub struct EpTables {
    _ops: usize,
    pub cm: &'static CmOps,
    pub msg: &'static MsgOps,
    /// Null without the capability.
    pub rma: *const RmaOps,
}

#[repr(C)]
pub struct CmOps {
    _others: [usize; 2],
    pub getname: unsafe extern "C" fn(*mut Ep, *mut u8, *mut usize) -> c_int,
}

pub type Transfer = unsafe extern "C" fn(*mut Ep, *mut u8, usize, Pointer, u64, Pointer) -> isize;

#[repr(C)]
pub struct MsgOps {
    _size: usize,
    pub recv: Transfer,
    _other_receives: [usize; 2],
    pub send: Transfer,
    _other_sends: [usize; 2],
    pub inject: unsafe extern "C" fn(*mut Ep, *const u8, usize, u64) -> isize,
}

#[repr(C)]
pub struct RmaOps {
    _size: usize,
    pub read: unsafe extern "C" fn(*mut Ep, *mut u8, usize, Pointer, u64, u64, u64, Pointer) -> isize,
}

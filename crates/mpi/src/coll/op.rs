//! Reduction operations: their handles, and which datatypes each applies to.

use striate_engine::Buffer;
use striate_layout::Datatype;
use striate_reduce::{Kernel, Op as Builtin};

use super::user::{Function, UserOp};
use crate::datatype::predefined::Family;
use crate::datatype::{Shape, element};
use crate::prelude::*;

/// The object behind an operation's handle.
#[derive(Clone, Copy)]
pub enum Op {
    /// A predefined operation, and its name.
    Predefined(Builtin, &'static str),
    /// The user's function, and whether it was declared commutative.
    User(Function, bool),
}

impl Object for Op {
    type Handle = OpHandle;

    #[inline(always)]
    fn table() -> &'static Table<Self> {
        static TABLE: Table<Op> = Table::new();
        &TABLE
    }

    fn predefine(handle: OpHandle) -> Result<Option<Self>> {
        macro_rules! table {
            ($($name:ident $op:ident,)*) => {
                match handle {
                    $($name => Some(Self::Predefined(Builtin::$op, stringify!($name))),)*
                    _ => None,
                }
            };
        }
        Ok(table! {
            MPI_SUM Sum, MPI_PROD Prod, MPI_MIN Min, MPI_MAX Max, MPI_MINLOC MinLoc, MPI_MAXLOC MaxLoc,
            MPI_LAND LogicalAnd, MPI_LOR LogicalOr, MPI_LXOR LogicalXor, MPI_BAND BitAnd, MPI_BOR BitOr, MPI_BXOR BitXor,
            MPI_REPLACE Replace, MPI_NO_OP NoOp,
        })
    }
}

/// An operation bound to a datatype.
pub enum Bound {
    /// A predefined one.
    Kernel(Kernel),
    /// The user's.
    User(UserOp),
}

impl Op {
    /// Binds the operation that an argument names to a reduction's datatype, which `handle` names.
    #[inline(always)]
    pub fn bind(arg: Arg<OpHandle>, handle: DatatypeHandle, datatype: &Datatype) -> Result<Bound> {
        match *Self::get(arg)? {
            Self::Predefined(Builtin::Replace | Builtin::NoOp, name) => {
                Err(arg.with(name).reject(MPI_ERR_OP, "is only for one-sided accumulation"))
            }
            Self::Predefined(op, name) => kernel(arg.with(name), op, datatype).map(Bound::Kernel),
            Self::User(function, _) => Ok(Bound::User(UserOp::new(function, handle, datatype))),
        }
    }
}

/// The kernel of a predefined operation, which `name` names, on data that consists of one predefined type.
#[inline(always)]
pub fn kernel(name: Arg<&'static str>, op: Builtin, datatype: &Datatype) -> Result<Kernel> {
    use Builtin::*;
    let Some(element) = element(datatype) else {
        return Err(name.reject(MPI_ERR_OP, "needs a datatype that consists of one predefined type"));
    };
    // Kernels refuse the rest, but cannot tell a truth value or a byte from an integer.
    let allowed = match element.family {
        Family::Logical => matches!(op, LogicalAnd | LogicalOr | LogicalXor | Replace | NoOp),
        Family::Byte => matches!(op, BitAnd | BitOr | BitXor | Replace | NoOp),
        _ => true,
    };
    let kernel = element.scalar.filter(|_| allowed).and_then(|scalar| Kernel::new(op, scalar));
    kernel.ok_or_else(|| name.reject(MPI_ERR_OP, format_args!("is not defined on {}", element.name)))
}

pub fn mpi_op_create(user_fn: Arg<Option<UserFunction>>, commute: bool, op: Out<OpHandle>) -> Result {
    op.reply(Op::User(Function::Int(user_fn.required()?), commute).register()?)
}

pub fn mpi_op_create_c(user_fn: Arg<Option<UserFunctionC>>, commute: bool, op: Out<OpHandle>) -> Result {
    op.reply(Op::User(Function::Large(user_fn.required()?), commute).register()?)
}

pub fn mpi_op_free(op: Out<OpHandle>) -> Result {
    if let Op::Predefined(_, name) = *Op::get(op.get())? {
        return Err(op.get().with(name).reject(MPI_ERR_OP, "is predefined, and cannot be freed"));
    }
    Op::table().remove(op.get().value);
    op.reply(MPI_OP_NULL)
}

pub fn mpi_op_commutative(op: &Op, commute: Out<i32>) -> Result {
    commute.reply(match *op {
        Op::Predefined(op, _) => !matches!(op, Builtin::Replace | Builtin::NoOp),
        Op::User(_, commutes) => commutes,
    })
}

/// `right = left op right`, where either is on a device. A user's function gets copies on the host.
#[cold]
fn reduce_with_device(bound: Bound, left: &Buffer, right: &Buffer) -> Result {
    if let (Bound::Kernel(kernel), Some((target, position))) = (&bound, right.region()) {
        return Ok(match left.region() {
            Some(operand) => target.combine(position, operand, right.len(), kernel, true),
            None => target.combine_bytes(position, &left.to_vec()?, kernel, true),
        }?);
    }
    let (operand, mut result) = (left.to_vec()?, right.to_vec()?);
    match bound {
        Bound::Kernel(kernel) => kernel.accumulate_right(&operand, &mut result),
        Bound::User(user) => user.apply(&operand, &mut result),
    }
    // SAFETY: the vector outlives the buffer.
    unsafe { Buffer::bytes(result.as_ptr(), result.len()) }.copy_to(right);
    Ok(())
}

pub fn mpi_reduce_local(
    inbuf: Arg<Address>,
    inoutbuf: Arg<Address>,
    count: Arg<i64>,
    datatype: Arg<DatatypeHandle>,
    op: Arg<OpHandle>,
) -> Result {
    let shape = Shape::new(count, datatype)?;
    let (bound, bytes) = (Op::bind(op, datatype.value, shape.datatype)?, shape.bytes());
    let (left, right) = (shape.origin(inbuf)?, shape.origin(inoutbuf)?);
    if bytes > 0 && left == right {
        return Err(inoutbuf.reject(MPI_ERR_BUFFER, "is also inbuf"));
    }
    if striate_engine::device::may_be_in_use() {
        let (left, right) = (shape.buffer(inbuf)?, shape.buffer(inoutbuf)?);
        if left.region().or(right.region()).is_some() {
            return reduce_with_device(bound, &left, &right);
        }
    }
    match (bound, shape.datatype.dense()) {
        _ if bytes == 0 => {}
        // SAFETY: the caller of the C function vouches for both buffers, which MPI forbids to overlap.
        (Bound::User(user), _) => unsafe { user.call(left, right, shape.count) },
        (Bound::Kernel(kernel), Some(offset)) => {
            let (left, right) = (left.wrapping_offset(offset), right.wrapping_offset(offset));
            // SAFETY: as above; the data of each is one run from `offset`.
            unsafe { kernel.apply(left, right, right, bytes) }
        }
        (Bound::Kernel(kernel), None) => {
            let layout = shape.datatype.layout_of(shape.count)?;
            let (mut one, mut other) = ([0; 4096], [0; 4096]);
            let step = one.len() / kernel.unit() * kernel.unit();
            for position in (0..bytes).step_by(step) {
                let len = step.min(bytes - position);
                // SAFETY: as above, and `len` bytes fit both the stream and the arrays.
                unsafe {
                    layout.pack(left, position, one.as_mut_ptr(), len);
                    layout.pack(right, position, other.as_mut_ptr(), len);
                    kernel.accumulate_right(&one[..len], &mut other[..len]);
                    layout.unpack(right, position, other.as_ptr(), len);
                }
            }
        }
    }
    Ok(())
}

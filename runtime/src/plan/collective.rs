//! Steps that move memory between ranks.

use std::sync::Arc;

use oparg_tensor::Result;

use crate::device::communicator::agreement::Claims;
use crate::device::communicator::link::Link;
use crate::device::communicator::transfer::Transfer;
use crate::driver::Handle;

/// Its step's buffer has the addresses of the input and the output.
pub(crate) struct Collective {
    pub name: &'static str,
    pub link: Arc<Link>,
    pub transfer: Transfer<'static>,
    /// Present if the ranks compare their calls, which takes a wait.
    pub claims: Option<Claims>,
}

impl Collective {
    /// # Safety
    /// As for `Plan::launch_step`.
    #[inline(never)]
    pub(super) unsafe fn run(&self, arguments: &[u8], stream: Handle) -> Result<()> {
        // SAFETY: planning fitted the transfer to the two tensors.
        unsafe { self.link.run(&self.transfer, self.claims.as_ref(), bytemuck::pod_read_unaligned(arguments), stream) }
    }
}

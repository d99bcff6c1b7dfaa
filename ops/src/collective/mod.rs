//! Ops that move tensors between the ranks of a communicator.

mod steps;

ops! {
    reducing: ALL_REDUCE REDUCE_SCATTER;
    copying: ALL_GATHER BROADCAST ALL_TO_ALL;
    sending: SEND RECV SEND_RECV;
}

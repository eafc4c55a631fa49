//! The functions that can gather a task's input.
//!
//! Each has two bounds: the first infers the query from the function's argument, and the second
//! is the one that is called. They sit behind traits because a closure that sees them directly
//! takes the first for its whole signature.

use bevy_ecs::query::{QueryData, QueryItem};
use bevy_ecs::system::{SystemParam, SystemParamItem};

/// A function from one agent's query data to a task's input.
#[diagnostic::on_unimplemented(
    note = "write `|at: &Position| ..`, or `|(at, goal): (&Position, &Goal)| ..`, with the types"
)]
pub trait GatherFn<Q: QueryData, Input>: Send + Sync + 'static {
    /// Calls it.
    fn gather(&self, agent: QueryItem<Q>) -> Input;
}

impl<Q: QueryData, Input, F: Send + Sync + 'static> GatherFn<Q, Input> for F
where
    for<'a> &'a F: Fn(Q) -> Input + Fn(QueryItem<Q>) -> Input,
{
    fn gather(&self, agent: QueryItem<Q>) -> Input {
        fn call<A, I>(gather: impl Fn(A) -> I, agent: A) -> I {
            gather(agent)
        }
        call(self, agent)
    }
}

/// A function from one agent's query data and a system parameter to a task's input, if any.
#[diagnostic::on_unimplemented(
    note = "write `|goal: &Goal, map: &Res<Map>| Some(..)`, with the types"
)]
pub trait GatherWithFn<Q: QueryData, P: SystemParam, Input>: Send + Sync + 'static {
    /// Calls it.
    fn gather(&self, agent: QueryItem<Q>, param: &SystemParamItem<P>) -> Option<Input>;
}

impl<Q: QueryData, P: SystemParam, Input, F: Send + Sync + 'static> GatherWithFn<Q, P, Input> for F
where
    for<'a> &'a F:
        Fn(Q, &P) -> Option<Input> + Fn(QueryItem<Q>, &SystemParamItem<P>) -> Option<Input>,
{
    fn gather(&self, agent: QueryItem<Q>, param: &SystemParamItem<P>) -> Option<Input> {
        fn call<A, B, I>(gather: impl Fn(A, &B) -> I, agent: A, param: &B) -> I {
            gather(agent, param)
        }
        call(self, agent, param)
    }
}

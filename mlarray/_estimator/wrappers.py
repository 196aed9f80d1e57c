"""Running a function, coroutine or generator inside the context of a reflected call."""

import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from functools import wraps
from typing import Any

from mlarray._estimator.context import state


def enclose(
    function: Callable[..., Any], is_method: bool, finish: Callable[[Any, Any, Any], Any]
) -> Callable[..., Any]:
    """Return a callable of `function`'s kind, whose results go through `finish`.

    `finish` gets each result with the call's arguments and keywords, in the caller's context.
    """

    def begin(args: Any, kwargs: Any) -> Any:
        return state.set(((*state.get()[0], (args[0] if is_method else None, args, kwargs)), None))

    def call(*args: Any, **kwargs: Any) -> Any:
        token = begin(args, kwargs)
        try:
            result = function(*args, **kwargs)
        finally:
            state.reset(token)
        return finish(result, args, kwargs)

    async def await_call(*args: Any, **kwargs: Any) -> Any:
        token = begin(args, kwargs)
        try:
            result = await function(*args, **kwargs)
        finally:
            state.reset(token)
        return finish(result, args, kwargs)

    def iterate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        steps = function(*args, **kwargs)
        resume, message = steps.send, None
        while True:
            token = begin(args, kwargs)
            try:
                result = resume(message)
            except StopIteration as end:
                result, resume = end.value, None
            finally:
                state.reset(token)
            result = finish(result, args, kwargs)
            if resume is None:
                return result
            try:
                resume, message = steps.send, (yield result)
            except BaseException as error:  # from throw() or close()
                resume, message = steps.throw, error

    async def await_iterate(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        steps = function(*args, **kwargs)
        resume, message = steps.asend, None
        while True:
            token = begin(args, kwargs)
            try:
                result = await resume(message)
            except StopAsyncIteration:
                return
            finally:
                state.reset(token)
            result = finish(result, args, kwargs)
            try:
                resume, message = steps.asend, (yield result)
            except BaseException as error:
                resume, message = steps.athrow, error

    if inspect.iscoroutinefunction(function):
        return wraps(function)(await_call)
    if inspect.isasyncgenfunction(function):
        return wraps(function)(await_iterate)
    return wraps(function)(iterate if inspect.isgeneratorfunction(function) else call)

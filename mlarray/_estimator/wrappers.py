"""Running a function, coroutine or generator inside the context of a reflected call."""

import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from functools import wraps
from typing import Any

from mlarray._backends.base import Backend
from mlarray._core.device import chosen_backend
from mlarray._estimator.context import Call, state


class _Step:
    """The context in which a call runs, or a generator runs until its next result.

    A default device that `validate_data` sets inside lasts to the next step, and never gets out.
    """

    def __init__(self, call: Call) -> None:
        self._call = call
        self._own_device: Backend | None = None

    def __enter__(self) -> None:
        self._callers_device = chosen_backend.get()
        self._token = state.set(((*state.get()[0], self._call), None))
        chosen_backend.set(self._own_device or self._callers_device)

    def __exit__(self, *exception: object) -> None:
        if chosen_backend.get() is not (self._own_device or self._callers_device):
            self._own_device = chosen_backend.get()
        chosen_backend.set(self._callers_device)
        state.reset(self._token)


def enclose(
    function: Callable[..., Any], is_method: bool, finish: Callable[[Any, Any, Any], Any]
) -> Callable[..., Any]:
    """Return a callable of `function`'s kind, whose results go through `finish`.

    `finish` gets each result with the call's arguments and keywords, in the caller's context.
    """

    def call(*args: Any, **kwargs: Any) -> Any:
        # `_Step`, written out: this is the path of every prediction.
        device = chosen_backend.get()
        token = state.set(((*state.get()[0], (args[0] if is_method else None, args, kwargs)), None))
        try:
            result = function(*args, **kwargs)
        finally:
            state.reset(token)
            if chosen_backend.get() is not device:
                chosen_backend.set(device)
        return finish(result, args, kwargs)

    async def await_call(*args: Any, **kwargs: Any) -> Any:
        with _Step((args[0] if is_method else None, args, kwargs)):
            result = await function(*args, **kwargs)
        return finish(result, args, kwargs)

    def iterate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        steps = function(*args, **kwargs)
        step = _Step((args[0] if is_method else None, args, kwargs))
        resume, message = steps.send, None
        while True:
            try:
                with step:
                    result = resume(message)
            except StopIteration as end:
                result, resume = end.value, None
            result = finish(result, args, kwargs)
            if resume is None:
                return result
            try:
                resume, message = steps.send, (yield result)
            except BaseException as error:  # from throw() or close()
                resume, message = steps.throw, error

    async def await_iterate(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        steps = function(*args, **kwargs)
        step = _Step((args[0] if is_method else None, args, kwargs))
        resume, message = steps.asend, None
        while True:
            try:
                with step:
                    result = await resume(message)
            except StopAsyncIteration:
                return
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

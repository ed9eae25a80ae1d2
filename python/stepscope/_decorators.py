"""A span around each call of any kind of function."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import AbstractContextManager
from typing import Any

Function = Callable[..., Any]
NewScope = Callable[[], AbstractContextManager[object]]


def timed(new_scope: NewScope, function: Function) -> Function:
    """A coroutine is timed to its end. A generator is timed each time that it is resumed, so
    that its consumer's time is not its own."""
    if isinstance(function, type):
        raise TypeError(f"a span cannot decorate the class {function.__name__}, only its methods")
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(timed(new_scope, function.__func__))

    def call(*args: Any, **kwargs: Any) -> Any:
        with new_scope():
            return function(*args, **kwargs)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with new_scope():
            return await function(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        resume, given = inner.send, None
        while True:
            try:
                with new_scope():
                    item = resume(given)
            except StopIteration as end:
                return end.value
            try:
                resume, given = inner.send, (yield item)
            except BaseException as error:
                resume, given = inner.throw, error

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **kwargs)
        resume, given = inner.asend, None
        while True:
            try:
                with new_scope():
                    item = await resume(given)
            except StopAsyncIteration:
                return
            try:
                resume, given = inner.asend, (yield item)
            except BaseException as error:
                resume, given = inner.athrow, error

    wrapper: Function = call
    if inspect.iscoroutinefunction(function):
        wrapper = coroutine
    elif inspect.isgeneratorfunction(function):
        wrapper = generator
    elif inspect.isasyncgenfunction(function):
        wrapper = async_generator
    return functools.wraps(function)(wrapper)

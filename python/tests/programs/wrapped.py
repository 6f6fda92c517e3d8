"""Prints what a program can notice of a decorator."""

import inspect

import kernelscope


@kernelscope.range("recursive")
def depth(calls):
    return calls and 1 + depth(calls - 1)


@kernelscope.range("generator")
def generator(item):
    yield item


for attempt in (
    lambda: depth(300),
    lambda: depth(600),
    lambda: type(generator(1, 2)),
    lambda: inspect.getfullargspec(depth).args,
):
    try:
        print(attempt())
    except (RecursionError, TypeError) as error:
        print(type(error).__name__)

"""20 steps on PoCL. Each launches `tick` twice, and then `tock` within a range."""

import kernelscope
import pyopencl as cl

platform = next(it for it in cl.get_platforms() if "Portable" in it.name)
queue = cl.CommandQueue(cl.Context(platform.get_devices()))
program = cl.Program(queue.context, "kernel void tick() {} kernel void tock() {}").build()
tick, tock = program.tick, program.tock


@kernelscope.range('-tock "</iframe>')
def finish():
    tock(queue, (64,), None).wait()


for _ in range(20):
    for _ in range(2):
        tick(queue, (64,), None)
    finish()

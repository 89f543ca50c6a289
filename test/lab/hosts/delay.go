// Usage: delay MILLISECONDS MEGABITS TAP TAP
// A cable between two new TAP devices that holds each frame back. Not every kernel has netem. A rate of 0 is no limit.
package main

import (
	"fmt"
	"log"
	"os"
	"strconv"
	"syscall"
	"time"
	"unsafe"
)

// Checksums and TCP segmentation are left undone, so that a fast stream is a few large frames.
const offloads = 0x01 | 0x02 | 0x04

type frame struct {
	bytes []byte
	due   time.Time
}

func must(err error) {
	if err != nil && err != syscall.Errno(0) {
		log.Fatal(err)
	}
}

func open(name string) int {
	tap, err := syscall.Open("/dev/net/tun", syscall.O_RDWR, 0)
	must(err)
	request := struct {
		name  [16]byte
		flags uint16
		_     [22]byte
	}{flags: syscall.IFF_TAP | syscall.IFF_NO_PI | syscall.IFF_VNET_HDR}
	copy(request.name[:], name)
	_, _, code := syscall.Syscall(syscall.SYS_IOCTL, uintptr(tap), syscall.TUNSETIFF, uintptr(unsafe.Pointer(&request)))
	must(code)
	_, _, code = syscall.Syscall(syscall.SYS_IOCTL, uintptr(tap), syscall.TUNSETOFFLOAD, offloads)
	must(code)
	return tap
}

func carry(from, to int, delay time.Duration, megabits float64) {
	queue := make(chan frame, 1<<16)
	go func() {
		for each := range queue {
			time.Sleep(time.Until(each.due))
			// A device that is down drops the frame, as a cable would.
			syscall.Write(to, each.bytes)
		}
	}()
	buffer := make([]byte, 1<<17)
	var free time.Time
	for {
		size, err := syscall.Read(from, buffer)
		if err != syscall.EINTR {
			must(err)
			if now := time.Now(); now.After(free) {
				free = now
			}
			if megabits > 0 {
				free = free.Add(time.Duration(float64(size*8) / megabits * float64(time.Microsecond)))
			}
			queue <- frame{append([]byte(nil), buffer[:size]...), free.Add(delay)}
		}
	}
}

func main() {
	milliseconds, err := strconv.ParseFloat(os.Args[1], 64)
	must(err)
	delay := time.Duration(milliseconds * float64(time.Millisecond))
	megabits, err := strconv.ParseFloat(os.Args[2], 64)
	must(err)
	one, other := open(os.Args[3]), open(os.Args[4])
	fmt.Println("ready")
	go carry(one, other, delay, megabits)
	carry(other, one, delay, megabits)
}

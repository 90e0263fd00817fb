// Allreduce is a member of the gang in examples/allreduce.yaml. Each member sends
// a vector to the leader, gets back the sum of all of them, and checks it.
package main

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"strconv"
	"time"
)

type vector [4]int64

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	rank, rankErr := strconv.Atoi(os.Getenv("MUSTER_RANK"))
	size, sizeErr := strconv.Atoi(os.Getenv("MUSTER_SIZE"))
	if cmp.Or(rankErr, sizeErr) != nil {
		return errors.New("this is a member of a gang; start it with: muster run examples/allreduce.yaml")
	}
	leader := net.JoinHostPort(os.Getenv("MUSTER_LEADER_ADDR"), os.Getenv("MUSTER_LEADER_PORT"))

	mine := multiples(rank + 1)
	var sum vector
	var err error
	if rank == 0 {
		sum, err = lead(leader, size-1, mine)
	} else {
		sum, err = follow(leader, mine)
	}
	if err != nil {
		return err
	}
	if want := multiples(size * (size + 1) / 2); sum != want {
		return fmt.Errorf("the sum is %v, but should be %v", sum, want)
	}
	fmt.Printf("rank %d gave %v and got %v, which is right\n", rank, mine, sum)
	return nil
}

// multiples returns n, 2n, 3n and 4n.
func multiples(n int) (v vector) {
	for i := range v {
		v[i] = int64(n * (i + 1))
	}
	return v
}

// lead adds the followers' vectors to its own, and sends the sum back.
// It needs no timeout: if a follower fails, Muster stops the rest of the gang.
func lead(addr string, followers int, sum vector) (vector, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return sum, err
	}
	defer func() { _ = listener.Close() }()
	conns := make([]net.Conn, followers)
	for i := range conns {
		conns[i], err = listener.Accept()
		if err != nil {
			return sum, err
		}
		var theirs vector
		if err := binary.Read(conns[i], binary.BigEndian, &theirs); err != nil {
			return sum, err
		}
		for j, n := range theirs {
			sum[j] += n
		}
	}
	for _, conn := range conns {
		if err := errors.Join(binary.Write(conn, binary.BigEndian, sum), conn.Close()); err != nil {
			return sum, err
		}
	}
	return sum, nil
}

// follow sends a vector to the leader, and returns the sum.
func follow(leader string, mine vector) (sum vector, err error) {
	// Members start together, but the leader may not be listening yet.
	conn, err := net.Dial("tcp", leader)
	for giveUp := time.Now().Add(2 * time.Minute); err != nil && time.Now().Before(giveUp); {
		time.Sleep(100 * time.Millisecond)
		conn, err = net.Dial("tcp", leader)
	}
	if err != nil {
		return sum, fmt.Errorf("reach the leader: %w", err)
	}
	defer func() { _ = conn.Close() }()
	if err := binary.Write(conn, binary.BigEndian, mine); err != nil {
		return sum, err
	}
	err = binary.Read(conn, binary.BigEndian, &sum)
	return sum, err
}

// go-lookup HOST: print the addresses that Go's own resolver finds.
package main

import (
	"fmt"
	"net"
	"os"
	"strings"
)

func main() {
	addresses, err := net.LookupHost(os.Args[1])
	if err != nil {
		addresses = []string{"error:", err.Error()}
	}
	fmt.Println(strings.Join(addresses, " "))
}

// get HOST PORT: print the body of http://HOST:PORT/.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"strings"
)

func main() {
	link, err := net.Dial("tcp", net.JoinHostPort(os.Args[1], os.Args[2]))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Fprint(link, "GET / HTTP/1.0\r\n\r\n")
	reply, _ := io.ReadAll(link)
	_, body, _ := strings.Cut(string(reply), "\r\n\r\n")
	fmt.Print(body)
}

// A tour with gohbase. Usage: gohbase QUORUM [CODEC]
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/tsuna/gohbase"
	"github.com/tsuna/gohbase/filter"
	"github.com/tsuna/gohbase/hrpc"
)

const table = "gohbase"

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func cell(qualifier, value string) map[string]map[string][]byte {
	return map[string]map[string][]byte{"f": {qualifier: []byte(value)}}
}

func keys(scanner hrpc.Scanner) (keys []string) {
	for {
		row, err := scanner.Next()
		if err == io.EOF {
			return keys
		}
		keys = append(keys, string(must(row, err).Cells[0].Row))
	}
}

func main() {
	var options []gohbase.Option
	for _, codec := range os.Args[2:] {
		options = append(options, gohbase.CompressionCodec(codec))
	}
	ctx, admin, client := context.Background(), gohbase.NewAdminClient(os.Args[1]), gohbase.NewClient(os.Args[1], options...)
	defer client.Close()
	families := map[string]map[string]string{"f": nil}
	check(admin.CreateTable(hrpc.NewCreateTable(ctx, []byte(table), families, hrpc.SplitKeys([][]byte{[]byte("b")}))))

	for _, row := range []string{"a", "b", "c"} {
		must(client.Put(must(hrpc.NewPutStr(ctx, table, row, cell("q", "in "+row)))))
	}
	fmt.Printf("%s\n", must(client.Get(must(hrpc.NewGetStr(ctx, table, "b")))).Cells[0].Value)
	fmt.Println(must(client.Increment(must(hrpc.NewIncStrSingle(ctx, table, "a", "f", "n", 5)))))
	fmt.Println(must(client.CheckAndPut(must(hrpc.NewPutStr(ctx, table, "c", cell("q", "new"))), "f", "q", []byte("in c"))))
	fmt.Println(keys(client.Scan(must(hrpc.NewScanStr(ctx, table, hrpc.NumberOfRows(1))))))
	fmt.Println(keys(client.Scan(must(hrpc.NewScanStr(ctx, table, hrpc.Filters(filter.NewPrefixFilter([]byte("c"))))))))
	must(client.Delete(must(hrpc.NewDelStr(ctx, table, "b", nil))))
	fmt.Println(keys(client.Scan(must(hrpc.NewScanRangeStr(ctx, table, "z", "", hrpc.Reversed())))))

	check(admin.DisableTable(hrpc.NewDisableTable(ctx, []byte(table))))
	check(admin.DeleteTable(hrpc.NewDeleteTable(ctx, []byte(table))))
}

// A tour of Staffa's gRPC API. docs/api.md says how to generate the stubs and run it.
package main

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	pb "quickstart/staffa/v1"
)

const table = "go_users"

func main() {
	address := "127.0.0.1:16020"
	if len(os.Args) > 1 {
		address = os.Args[1]
	}
	connection := must(grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer connection.Close()
	admin, tables := pb.NewAdminServiceClient(connection), pb.NewTableServiceClient(connection)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	schema := &pb.TableSchema{Name: table, Families: []*pb.Family{{Name: []byte("info")}}}
	must(admin.CreateTable(ctx, &pb.CreateTableRequest{Schema: schema}))

	must(tables.Mutate(ctx, &pb.MutateRequest{Table: table, Mutation: put("ada", "city", "London")}))
	getAda := &pb.GetRequest{Table: table, Get: &pb.Get{Row: []byte("ada")}}
	fmt.Printf("ada lives in %s\n", must(tables.Get(ctx, getAda)).Row.Cells[0].Value)

	// A batch succeeds even if some of its items fail, so look at each result.
	batch := &pb.BatchRequest{Table: table, Operations: []*pb.Operation{
		{Kind: &pb.Operation_Mutation{Mutation: put("alan", "city", "London")}},
		{Kind: &pb.Operation_Mutation{Mutation: put("grace", "city", "New York")}},
	}}
	for _, result := range must(tables.Batch(ctx, batch)).Results {
		if result.Error != nil {
			log.Fatal(result.Error.Message)
		}
	}

	// With a nonce, a write is safe to send again: this counts one visit, not two.
	nonce := make([]byte, 16)
	rand.Read(nonce)
	increment := &pb.Increment{Family: []byte("info"), Qualifier: []byte("visits"), Amount: 1}
	visit := &pb.MutateRequest{Table: table, Mutation: &pb.Mutation{
		Row:   []byte("ada"),
		Edits: []*pb.Edit{{Kind: &pb.Edit_Increment{Increment: increment}}},
		Nonce: nonce,
	}}
	must(tables.Mutate(ctx, visit))
	counter := must(tables.Mutate(ctx, visit)).Row.Cells[0]
	fmt.Println("visits:", int64(binary.BigEndian.Uint64(counter.Value)))

	filter := &pb.Filter{Kind: &pb.Filter_Text{Text: "ValueFilter(=, 'binary:London')"}}
	stream := must(tables.Scan(ctx, &pb.ScanRequest{Table: table, Scan: &pb.Scan{Select: &pb.Selection{Filter: filter}}}))
	for {
		response, err := stream.Recv()
		if err == io.EOF {
			break
		}
		for _, row := range must(response, err).Rows {
			fmt.Printf("in London: %s\n", row.Key)
		}
	}
	fmt.Println("rows:", must(tables.Count(ctx, &pb.CountRequest{Table: table})).Rows)

	must(admin.DisableTable(ctx, &pb.DisableTableRequest{Table: table}))
	must(admin.DropTable(ctx, &pb.DropTableRequest{Table: table}))
	var trailers metadata.MD
	if _, err := tables.Get(ctx, getAda, grpc.Trailer(&trailers)); err != nil {
		for _, kind := range trailers.Get("staffa-error-kind") {
			fmt.Println("after the drop:", kind)
		}
	}
}

func put(row, qualifier, value string) *pb.Mutation {
	cell := &pb.Put{Family: []byte("info"), Qualifier: []byte(qualifier), Value: []byte(value)}
	return &pb.Mutation{Row: []byte(row), Edits: []*pb.Edit{{Kind: &pb.Edit_Put{Put: cell}}}}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

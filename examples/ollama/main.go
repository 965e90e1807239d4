// Ollama's chat API with tools, from Go.
//
//	yobu serve HuggingFaceTB/SmolLM2-1.7B-Instruct
//	go run examples/ollama/main.go http://127.0.0.1:8000
//
// This sends the chat request from the standard library. Ollama's own Go client,
// github.com/ollama/ollama/api, has not been run against yobu.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
)

type call struct {
	Function struct {
		Name      string         `json:"name"`
		Arguments map[string]any `json:"arguments"`
	} `json:"function"`
}

type message struct {
	Role      string `json:"role"`
	Content   string `json:"content"`
	ToolCalls []call `json:"tool_calls,omitempty"`
	ToolName  string `json:"tool_name,omitempty"`
}

var tools = json.RawMessage(`[{"type": "function", "function": {
	"name": "get_weather",
	"description": "Get the current weather in a city.",
	"parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}}}]`)

func chat(server string, messages []message) message {
	body, _ := json.Marshal(map[string]any{"model": "local", "messages": messages, "tools": tools, "stream": false})
	response, err := http.Post(server+"/api/chat", "application/json", bytes.NewReader(body))
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	var reply struct{ Message message }
	if response.StatusCode != http.StatusOK || json.Unmarshal(text, &reply) != nil {
		log.Fatalf("%s: %s", response.Status, text)
	}
	return reply.Message
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("Give the server's URL.")
	}
	messages := []message{{Role: "user", Content: "What is the weather in Seoul?"}}
	reply := chat(os.Args[1], messages)
	messages = append(messages, reply)
	for _, call := range reply.ToolCalls {
		fmt.Println(call.Function.Name, call.Function.Arguments)
		messages = append(messages, message{Role: "tool", ToolName: call.Function.Name, Content: "Sunny, 21 °C"})
	}
	fmt.Println(chat(os.Args[1], messages).Content)
}
